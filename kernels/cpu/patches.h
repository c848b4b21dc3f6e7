// A canvas as the tower's first product reads it.
#pragma once
#include "base/failure.h"
#include "kernels/model.h"

typedef struct {
    int row, column;
} patch_place;

// Where an image's index-th patch lies in its grid of patches.
patch_place patch_place_of(const canvas *pixels, int index);

// out [count, PATCH_VALUES] = the patches from the first-th on
void canvas_to_some_patches(float *out, const canvas *pixels, int first, int count);

// transformers' pixel_values: out is [patches, PATCH_VALUES].
void canvas_to_patches(float *out, const canvas *pixels);
// The same in any type.
bool canvas_to_stored_patches(void *out, value_type type, const canvas *pixels, failure *why);
