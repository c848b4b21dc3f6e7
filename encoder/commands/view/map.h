// A PNG of one colour for each token or patch, beside the image that they came from.
#pragma once
#include "encoder/media/media_options.h"

typedef struct {
    const uint8_t *colours; // RGB, in raster order
    int across, down;
    int side; // the pixels of the canvas that one colour stands for: CELL or PATCH
} colour_grid;

// The failures of these name the file.
bool map_load_image(canvas *out, const char *path, const media_options *options, failure *why);

// Refuses a name that is not a PNG's, or that is the image's own. `image` may be NULL.
bool map_check_path(const char *path, const char *image, failure *why);

// `image` is NULL, or of the grid's size.
bool map_write(const char *path, colour_grid grid, const canvas *image, failure *why);
