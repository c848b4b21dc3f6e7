// Flattens a picture a band at a time.
#include "encoder/media/image/picture.h"

#include <string.h>

enum { OPAQUE = 255 };

// White would hide a white logo or white text, so what is lighter than this goes on black.
enum { LIGHTEST_ON_WHITE = 240 };

// The colour to put behind a picture that has alpha, or NULL if its colours stand as they are.
static const uint8_t *choose_background(const picture *in, const image_options *options) {
    static const uint8_t black[3] = {0, 0, 0}, white[3] = {255, 255, 255};
    if (options->background != BACKGROUND_AUTO) return options->background == BACKGROUND_DROP ? NULL : options->colour;

    uint64_t light = 0, coverage = 0;
    for (int y = 0; y < in->height; y++) {
        const uint8_t *pixel = in->pixels + y * in->stride;
        for (int x = 0; x < in->width; x++, pixel += in->channels) {
            const uint64_t alpha = pixel[in->channels - 1];
            light += alpha * (in->channels == 2 ? 3 * pixel[0] : pixel[0] + pixel[1] + pixel[2]);
            coverage += alpha;
        }
    }
    if (coverage == (uint64_t)OPAQUE * in->width * in->height) return NULL;
    return light > coverage * 3 * LIGHTEST_ON_WHITE ? black : white;
}

static void convert(uint8_t *restrict out, const uint8_t *in, size_t count, int channels, const uint8_t *background) {
    const size_t spacing = channels >= 3; // of R, G and B, which gray has in one place
    if (background) {
        for (size_t x = 0; x < count; x++, out += 3, in += channels) {
            const unsigned alpha = in[channels - 1];
            for (int c = 0; c < 3; c++)
                out[c] = (in[c * spacing] * alpha + background[c] * (OPAQUE - alpha) + OPAQUE / 2) / OPAQUE;
        }
    } else if (channels < 3) {
        for (size_t x = 0; x < count; x++, out += 3) memset(out, in[x * channels], 3);
    } else if (channels == 3) {
        memcpy(out, in, 3 * count);
    } else {
        for (size_t x = 0; x < count; x++, out += 3) memcpy(out, in + x * channels, 3);
    }
}

void picture_paint(painter *out, const picture *in, const image_options *options) {
    const uint8_t *background = in->channels % 2 == 0 ? choose_background(in, options) : NULL;
    for (band next; painter_next(out, &next);)
        for (int y = 0; y < next.lines; y++)
            convert(next.pixels + y * next.stride, in->pixels + (next.first + y) * in->stride, next.width, in->channels,
                    background);
}

void cmyk_to_rgb(uint8_t *pixels, size_t count, bool alpha) {
    const uint8_t *in = pixels;
    for (size_t i = 0; i < count; i++, in += 4 + alpha, pixels += 3 + alpha) {
        const int k = in[3];
        for (int c = 0; c < 3; c++) pixels[c] = (in[c] * k + 127) / 255;
        if (alpha) pixels[3] = in[4];
    }
}

void ignore_unset_alpha(uint8_t *pixels, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (pixels[4 * i + 3]) return;
    for (size_t i = 0; i < count; i++) pixels[4 * i + 3] = OPAQUE;
}

void unpremultiply(uint8_t *pixels, size_t count, int channels) {
    for (size_t i = 0; i < count; i++, pixels += channels) {
        const int alpha = pixels[channels - 1];
        for (int c = 0; alpha && c < channels - 1; c++)
            pixels[c] = pixels[c] < alpha ? pixels[c] * OPAQUE / alpha : OPAQUE;
    }
}

void invert_colours(uint8_t *pixels, size_t count, int channels, int colours) {
    for (size_t i = 0; i < count; i++, pixels += channels)
        for (int c = 0; c < colours; c++) pixels[c] ^= 255;
}
