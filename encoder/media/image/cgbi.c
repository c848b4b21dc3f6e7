// stb_image, compiled from the distribution's header so that its memory can be bounded: left alone, it inflates the
// data without regard to the size in the header.
#include "encoder/media/image/cgbi.h"

#include <stdlib.h>

static _Thread_local size_t largest_block;

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_ASSERT(condition) ((void)0)
#define STBI_MALLOC pixels_allocate
#define STBI_REALLOC(block, size) ((size_t)(size) <= largest_block ? realloc(block, size) : NULL)
#define STBI_FREE free
#pragma GCC diagnostic ignored "-Wunused-function"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized" // a false alarm of GCC 14, in stb_image's colour keys
#endif
#include <stb/stb_image.h>

// The pixels are BGRA, with alpha multiplied in.
static void convert(uint8_t *pixels, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const uint8_t blue = pixels[4 * i];
        pixels[4 * i] = pixels[4 * i + 2];
        pixels[4 * i + 2] = blue;
    }
    unpremultiply(pixels, count, 4);
}

bool cgbi_decode(painter *out, const image_source *source, failure *why) {
    const image_header *header = &source->header;
    largest_block = (header->width + 8) * header->height * header->bytes_per_pixel + 2 * source->file.size + (1 << 20);
    int width, height;
    uint8_t *pixels = stbi_load_from_memory(source->file.data, (int)source->file.size, &width, &height, NULL, 4);
    const bool decoded = pixels && width == header->width && height == header->height;
    if (decoded) {
        convert(pixels, (size_t)width * height);
        picture_paint(out, &(picture){pixels, (size_t)4 * width, width, height, 4}, source->options);
    }
    free(pixels);
    return decoded || fail_damaged(why, "PNG", "its pixels cannot be decoded");
}
