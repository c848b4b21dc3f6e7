// Finds the orientation in EXIF and XMP. Nothing else in them is read.
#include "encoder/media/image/orientation.h"

#include <ctype.h>

enum { ABSENT = -1 };

static int from_exif(span exif) {
    enum { ORIENTATION_TAG = 0x0112, ENTRY_BYTES = 12, TYPE_SHORT = 3, TYPE_LONG = 4 };
    while (SPAN_HAS(exif, 0, "Exif\0\0")) exif = span_from(exif, 6);
    const bool big = SPAN_HAS(exif, 0, "MM\0*");
    if (!big && !SPAN_HAS(exif, 0, "II*\0")) return ABSENT;

    const span directory = span_from(exif, span_number(exif, 4, 4, big));
    const size_t entries = span_number(directory, 0, 2, big);
    for (size_t i = 0; i < entries; i++) {
        const span entry = span_part(directory, 2 + i * ENTRY_BYTES, ENTRY_BYTES);
        if (entry.size < ENTRY_BYTES) break;
        if (span_number(entry, 0, 2, big) != ORIENTATION_TAG) continue;
        const uint32_t type = span_number(entry, 2, 2, big);
        if ((type != TYPE_SHORT && type != TYPE_LONG) || span_number(entry, 4, 4, big) != 1) break;
        const uint32_t value = span_number(entry, 8, type == TYPE_SHORT ? 2 : 4, big);
        return value <= 8 ? (int)value : UPRIGHT;
    }
    return ABSENT;
}

// It is an attribute, tiff:Orientation="6", or an element, <tiff:Orientation>6</tiff:Orientation>.
static int from_xmp(span xmp) {
    static const char name[] = "tiff:Orientation";
    const uint8_t *found = xmp.size ? memmem(xmp.data, xmp.size, name, sizeof name - 1) : NULL;
    if (!found) return ABSENT;
    const span rest = span_from(xmp, found - xmp.data + sizeof name - 1);
    if (SPAN_HAS(rest, 0, "=\"")) return (int)span_big(rest, 2, 1) - '0';
    return SPAN_HAS(rest, 0, ">") ? (int)span_big(rest, 1, 1) - '0' : ABSENT;
}

int orientation_read(span exif, span xmp) {
    int orientation = from_exif(exif);
    if (orientation == ABSENT) orientation = from_xmp(xmp);
    return orientation >= 1 && orientation <= 8 ? orientation : UPRIGHT;
}

span profile_from_text(uint8_t *text, size_t size) {
    size_t i = 0, digits = 0;
    for (int line_ends = 0; i < size && line_ends < 3; i++) line_ends += text[i] == '\n';
    for (; i < size; i++) {
        if (!isxdigit(text[i])) continue;
        const int digit = isdigit(text[i]) ? text[i] - '0' : tolower(text[i]) - 'a' + 10;
        text[digits / 2] = digits % 2 ? text[digits / 2] | digit : digit << 4;
        digits++;
    }
    return (span){text, digits / 2};
}
