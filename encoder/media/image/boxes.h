// The boxes of HEIC and AVIF files, for the little that libheif does not tell.
#pragma once
#include "encoder/media/image/span.h"

// Whether a box of data or metadata runs past the end of the file.
bool boxes_are_cut(span file);

// Whether a coded image has zeros where its codec allows none, as an unfinished download leaves them.
bool boxes_have_hole(span file);

// The EXIF orientation to which the primary image's rotation and mirroring amount, or CROPPED if it is also that.
enum { CROPPED = 0 };
int boxes_orientation(span file);

// Whether an AVIF has alpha, and a crop that is marked on the colours alone.
bool boxes_crop_spares_alpha(span file);

// Sets every rotation to 0 degrees.
void boxes_clear_rotations(uint8_t *file, size_t size);
