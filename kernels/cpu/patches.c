// Cuts a canvas into normalised patches.
#include "kernels/cpu/patches.h"

#include <stdlib.h>

patch_place patch_place_of(const canvas *pixels, int index) {
    const int cell = index / CELL_PATCHES, cells_across = pixels->width / CELL;
    return (patch_place){cell / cells_across * 2 + index / 2 % 2, cell % cells_across * 2 + index % 2};
}

void canvas_to_some_patches(float *out, const canvas *pixels, int first, int count) {
    const float mean[3] = PIXEL_MEAN, std[3] = PIXEL_STD;
    float levels[3][256];
    for (int channel = 0; channel < 3; channel++)
        for (int v = 0; v < 256; v++) levels[channel][v] = ((float)v - mean[channel] * 255) / (std[channel] * 255);

    const size_t line = (size_t)pixels->width * 3;
    for (int index = first; index < first + count; index++) {
        const patch_place place = patch_place_of(pixels, index);
        const size_t corner = (place.row * line + (size_t)place.column * 3) * PATCH;
        for (int channel = 0; channel < 3; channel++)
            for (int frame = 0; frame < 2; frame++) {
                const uint8_t *samples = pixels->frames[frame] + corner + channel;
                for (size_t y = 0; y < PATCH; y++)
                    for (size_t x = 0; x < PATCH; x++) *out++ = levels[channel][samples[y * line + x * 3]];
            }
    }
}

static int count_patches(const canvas *pixels) { return (pixels->width / PATCH) * (pixels->height / PATCH); }

void canvas_to_patches(float *out, const canvas *pixels) {
    canvas_to_some_patches(out, pixels, 0, count_patches(pixels));
}

bool canvas_to_stored_patches(void *out, value_type type, const canvas *pixels, failure *why) {
    const size_t count = (size_t)count_patches(pixels) * PATCH_VALUES;
    float *wide = type == TYPE_F32 ? out : malloc(count * sizeof *wide);
    if (!wide) return fail_out_of_memory(why);
    canvas_to_patches(wide, pixels);
    if (type == TYPE_F32) return true;
    values_narrow(out, type, wide, count);
    free(wide);
    return true;
}
