// Finds the orientation in EXIF and XMP. Nothing else in them is read.
#include "encoder/media/image/orientation.h"

#include "encoder/media/image/tiff_directory.h"

#include <ctype.h>

enum { ABSENT = -1 };

int64_t exif_number(span exif, uint32_t tag, int64_t fallback) {
    while (SPAN_HAS(exif, 0, "Exif\0\0")) exif = span_from(exif, 6);
    tiff_directory first;
    return tiff_directory_at(&first, exif, tiff_first_directory(exif)) ? tiff_number(&first, tag, fallback) : fallback;
}

static int from_exif(span exif) {
    enum { ORIENTATION_TAG = 0x0112 };
    const int64_t value = exif_number(exif, ORIENTATION_TAG, ABSENT);
    return value <= 8 ? (int)value : UPRIGHT;
}

// It is an attribute, tiff:Orientation="6", or an element, <tiff:Orientation>6</tiff:Orientation>.
static int from_xmp(span xmp) {
    const span rest = span_from(SPAN_FIND(xmp, "tiff:Orientation"), strlen("tiff:Orientation"));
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
