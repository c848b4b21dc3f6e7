// The orientation that a file's metadata records: 1 (upright) to 8, as EXIF numbers them.
#pragma once
#include "encoder/media/image/span.h"

enum { UPRIGHT = 1 };

// EXIF decides, and XMP where EXIF says nothing, as in Pillow. Either may be empty; what is unreadable means upright.
int orientation_read(span exif, span xmp);

// The one whole number that a tag of the first directory holds.
int64_t exif_number(span exif, uint32_t tag, int64_t fallback);

static inline bool orientation_swaps_axes(int orientation) { return orientation >= 5; }
// Whether the upright picture starts at the stored one's right side, and at its bottom.
static inline bool orientation_from_right(int orientation) {
    return orientation == 2 || orientation == 3 || orientation >= 7;
}
static inline bool orientation_from_bottom(int orientation) {
    return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}

// The bytes of a profile that ImageMagick and exiv2 write into a PNG as text: a line each for its name and length,
// then hexadecimal digits. Converts in place.
span profile_from_text(uint8_t *text, size_t size);
