// A decoded picture as its file stores it, and its way to opaque RGB.
#pragma once
#include "encoder/media/image/image.h"
#include "encoder/media/image/painter.h"

typedef struct {
    const uint8_t *pixels; // 8 bits a sample
    size_t stride;
    int width, height;
    int channels; // gray, gray and alpha, RGB or RGBA
} picture;

// Flattens it and paints all of it.
void picture_paint(painter *out, const picture *in, const image_options *options);

// Turns `count` pixels of CMYK, in which 255 is no ink, into RGB at the start of the same memory. Alpha, if there is
// any, follows the colours in both.
void cmyk_to_rgb(uint8_t *pixels, size_t count, bool alpha);

// Makes `count` pixels of RGBA opaque if all are transparent. BMP and TGA are often written with their alpha unset.
void ignore_unset_alpha(uint8_t *pixels, size_t count);

// Divides the colours of `count` pixels by their alpha, which is the last channel.
void unpremultiply(uint8_t *pixels, size_t count, int channels);

// Turns ink into light, in the first `colours` channels of `count` pixels.
void invert_colours(uint8_t *pixels, size_t count, int channels, int colours);
