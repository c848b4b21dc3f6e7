// Draws maps and writes them with stb_image_write.
#include "encoder/commands/view/map.h"

#include "base/staged_file.h"
#include "encoder/commands/still.h"
#include "encoder/sources/input.h"

#include <stb/stb_image_write.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/stat.h>

enum { LONGEST_SIDE = 2048, GAP = 8 };

bool map_load_image(canvas *out, const char *path, const media_options *options, failure *why) {
    still image;
    if (!still_load_path(&image, path, options, why)) return false;
    *out = image.pixels;
    return true;
}

bool map_check_path(const char *path, const char *image, failure *why) {
    struct stat out, in;
    if (image && stat(path, &out) == 0 && stat(image, &in) == 0 && same_file(&out, &in))
        return fail(why, "%s: the map would replace the image; give it another name", path);
    const char *ending = strrchr(path, '.');
    return (ending && strcasecmp(ending, ".png") == 0) || is_stream(path) ||
           fail(why, "%s: a map is a PNG file; end its name with .png", path);
}

// A divisor of PATCH, so that the grid stays on whole pixels.
static int shrink_factor(colour_grid grid) {
    int factor = 1;
    while (factor < PATCH && (PATCH % factor || MAX(grid.across, grid.down) * grid.side / factor > LONGEST_SIDE))
        factor++;
    return factor;
}

static void draw_image(uint8_t *out, size_t stride, const canvas *image, int factor) {
    const size_t line = (size_t)image->width * 3;
    for (size_t y = 0; y < (size_t)image->height / factor; y++)
        for (size_t x = 0; x < line / factor; x++) {
            const uint8_t *corner = image->frames[0] + y * factor * line + x / 3 * factor * 3 + x % 3;
            int sum = 0;
            for (int i = 0; i < factor * factor; i++) sum += corner[i / factor * line + i % factor * 3];
            out[y * stride + x] = sum / (factor * factor);
        }
}

static void draw_grid(uint8_t *out, size_t stride, colour_grid grid, size_t side) {
    for (size_t y = 0; y < grid.down * side; y++)
        for (size_t x = 0; x < grid.across * side; x++)
            memcpy(out + y * stride + 3 * x, grid.colours + 3 * (y / side * grid.across + x / side), 3);
}

typedef struct {
    staged_file file;
    bool written;
    failure *why;
} png_sink;

// stb hands over the whole file at once.
static void write_png(void *context, void *bytes, int size) {
    png_sink *sink = context;
    sink->written = write_all(sink->file.descriptor, bytes, size, AT_POSITION, sink->file.path, sink->why);
}

bool map_write(const char *path, colour_grid grid, const canvas *image, failure *why) {
    const int factor = shrink_factor(grid), side = grid.side / factor;
    const int left = image ? grid.across * side + GAP : 0, width = left + grid.across * side, height = grid.down * side;
    const size_t stride = (size_t)width * 3;
    png_sink sink = {.why = why};
    if (!staged_file_open(&sink.file, path, why)) return false;

    fail(why, "%s: there is too little memory to draw it", path);
    uint8_t *pixels = malloc(stride * height);
    if (pixels) {
        memset(pixels, 255, stride * height);
        if (image) draw_image(pixels, stride, image, factor);
        draw_grid(pixels + (size_t)left * 3, stride, grid, side);
        stbi_write_png_to_func(write_png, &sink, width, height, 3, pixels, (int)stride);
    }
    free(pixels);
    if (sink.written) return staged_file_commit(&sink.file, why);
    staged_file_discard(&sink.file);
    return false;
}
