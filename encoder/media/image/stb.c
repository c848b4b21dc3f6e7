// stb_image, compiled from the distribution's header so that its memory can be bounded: left alone, it inflates a
// PNG's data without regard to the size in the header.
#include "encoder/media/image/stb.h"

#include <stdlib.h>

static _Thread_local size_t largest_block;

#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_PNG
#define STBI_ONLY_BMP
#define STBI_ONLY_GIF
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

typedef struct {
    span *part, *end;
    bool ran_out;
} stream;

static int at_end(void *state) {
    stream *self = state;
    while (self->part < self->end && self->part->size == 0) self->part++;
    return self->part == self->end;
}

// Copies the next bytes to `out`, unless that is NULL.
static int take(void *state, char *out, int wanted) {
    stream *self = state;
    size_t taken = 0;
    while (taken < (size_t)wanted && !at_end(self)) {
        const span next = span_part(*self->part, 0, wanted - taken);
        if (out) memcpy(out + taken, next.data, next.size);
        *self->part = span_from(*self->part, next.size);
        taken += next.size;
    }
    self->ran_out |= wanted > 0 && taken == 0;
    return (int)taken;
}

static void skip(void *state, int count) { take(state, NULL, count); }

bool stb_decode(picture *out, span *parts, int count, const image_header *expected, const char *format, failure *why) {
    size_t needed = (size_t)(expected->width + 8) * expected->height * expected->bytes_per_pixel + (1 << 20);
    for (int i = 0; i < count; i++) needed += 2 * parts[i].size;
    largest_block = needed;

    stream in = {parts, parts + count, false};
    uint8_t *pixels = stbi_load_from_callbacks(&(stbi_io_callbacks){take, skip, at_end}, &in, &out->width, &out->height,
                                               &out->channels, 0);
    if (in.ran_out) return free(pixels), fail_cut(why, format); // stb_image would go on with zeros
    if (!pixels) {
        const char *reason = stbi_failure_reason();
        if (reason && strcmp(reason, "outofmem") == 0)
            return fail(why, "out of memory, or the %s file holds far more data than its header says", format);
        return fail_damaged(why, format, reason && *reason ? reason : "its pixels cannot be decoded");
    }
    if (out->width != expected->width || out->height != expected->height)
        return free(pixels), fail_damaged(why, format, "it gives two sizes");
    out->pixels = pixels;
    out->stride = (size_t)out->width * out->channels;
    return true;
}

bool stb_paint(painter *out, span *parts, int count, const image_source *source, const char *format, failure *why) {
    picture whole = {0};
    if (!stb_decode(&whole, parts, count, &source->header, format, why)) return false;
    picture_paint(out, &whole, source->options);
    free((void *)whole.pixels);
    return true;
}
