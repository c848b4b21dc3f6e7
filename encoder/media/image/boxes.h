// The boxes of MP4 and its kin; above all those of HEIC and AVIF, for the little that libheif does not tell.
#pragma once
#include "encoder/media/image/span.h"

// By its first 16 bytes. A box that runs to the end of the file states 0.
uint64_t box_stated_size(span box);

// What follows the first of some boxes, and the content of the first that has this type. Empty if there is none.
span box_next(span box);
span box_content(span boxes, const char *type);

// What follows a file's boxes: the first thing that is no box, or is of the type with which the file starts.
span boxes_after_end(span file);

// Whether an image, or the boxes that describe the images, run past the end of the file.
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

// Removes the items that make no pixels of the primary image, such as EXIF, and all references to and from them.
void boxes_remove_metadata(uint8_t *file, size_t size);
