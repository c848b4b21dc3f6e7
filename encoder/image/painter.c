// A band of source lines is resized horizontally into a ring of lines, and from there vertically into the frame.
// All of that stays in the cache. A source that keeps its size is written straight into the frame.
#include "encoder/image/painter.h"

#include "encoder/image/resize.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// A band of a photograph fits the L2 cache, and a turned one is still read in runs longer than a cache line.
enum { BAND_LINES = 8 * RESIZE_LINES };

struct painter {
    layout sizes;
    uint8_t *frame;
    band current;
    int painted; // lines of the frame

    // Only when resizing. Line y of the source lies at y % ring_lines.
    resize_filter across, down;
    uint8_t *source, *ring;
    int ring_lines;
    const uint8_t **tap_lines;
};

void *pixels_allocate(size_t bytes) {
    enum { HUGE_PAGE = 2 << 20 };
    uint8_t *memory = malloc(bytes);
    if (memory && bytes >= (size_t)2 * HUGE_PAGE) {
        const size_t lead = -(uintptr_t)memory % getpagesize();
        madvise(memory + lead, bytes - lead, MADV_HUGEPAGE);
    }
    return memory;
}

static bool resizes(const layout *sizes) {
    return sizes->content_width != sizes->width || sizes->content_height != sizes->height;
}

static size_t frame_stride(const layout *sizes) { return (size_t)3 * sizes->canvas_width; }
static size_t padded_stride(int width) { return (size_t)3 * width + RESIZE_SLACK; }

// Whole bands, enough for one new band and the taps of one line of the frame.
static int ring_lines(const layout *sizes) {
    const int taps = 4 * (sizes->height / sizes->content_height + 1) + 1;
    return (taps / BAND_LINES + 2) * BAND_LINES;
}

size_t painter_bytes(const layout *sizes) {
    const size_t frame = frame_stride(sizes) * sizes->canvas_height;
    if (!resizes(sizes)) return frame;
    const size_t filters = (size_t)128 * (sizes->width + sizes->height + sizes->canvas_width + sizes->canvas_height);
    return frame + filters + BAND_LINES * padded_stride(sizes->width) +
           ring_lines(sizes) * padded_stride(sizes->content_width);
}

static bool prepare_resize(painter *self) {
    const layout *sizes = &self->sizes;
    self->ring_lines = ring_lines(sizes);
    self->source = calloc(BAND_LINES, padded_stride(sizes->width));
    self->ring = malloc(self->ring_lines * padded_stride(sizes->content_width));
    self->tap_lines = (const uint8_t **)malloc(self->ring_lines * sizeof *self->tap_lines);
    return self->source && self->ring && self->tap_lines &&
           resize_filter_make(&self->across, sizes->width, sizes->content_width) &&
           resize_filter_make(&self->down, sizes->height, sizes->content_height);
}

painter *painter_open(const layout *sizes, failure *why) {
    painter *self = calloc(1, sizeof *self);
    if (!self) return fail(why, "out of memory"), NULL;
    self->sizes = *sizes;
    self->frame = pixels_allocate(frame_stride(sizes) * sizes->canvas_height);
    if (self->frame && (!resizes(sizes) || prepare_resize(self))) return self;
    free(painter_close(self));
    return fail(why, "out of memory"), NULL;
}

// torchvision skips an axis that keeps its length. Its filter is the identity, so running it gives the same.
static void resize_band(painter *self) {
    const resize_kernels *kernels = resize_fastest();
    const band *in = &self->current;
    const resize_filter *down = &self->down;
    const size_t ring_stride = padded_stride(self->sizes.content_width);

    for (int line = 0; line < in->lines; line += RESIZE_LINES)
        kernels->horizontal(self->ring + (in->first + line) % self->ring_lines * ring_stride, ring_stride,
                            in->pixels + line * in->stride, in->stride, &self->across);

    int y = self->painted;
    for (; y < down->outputs && down->first[y] + down->taps[y] <= in->first + in->lines; y++) {
        for (int j = 0; j < down->taps[y]; j++)
            self->tap_lines[j] = self->ring + (down->first[y] + j) % self->ring_lines * ring_stride;
        kernels->vertical(self->frame + y * frame_stride(&self->sizes), self->tap_lines, down, y,
                          (size_t)3 * self->sizes.content_width);
    }
    self->painted = y;
}

static void pad(uint8_t *frame, const layout *sizes) {
    const size_t stride = frame_stride(sizes);
    for (int y = 0; y < sizes->canvas_height; y++) {
        const size_t content = y < sizes->content_height ? (size_t)3 * sizes->content_width : 0;
        memset(frame + y * stride + content, 0, stride - content);
    }
}

bool painter_next(painter *self, band *next) {
    const layout *sizes = &self->sizes;
    if (resizes(sizes)) resize_band(self);
    const int first = self->current.first + self->current.lines, left = sizes->height - first;
    if (left == 0) return pad(self->frame, sizes), false;

    *next = self->current = (band){
        .pixels = resizes(sizes) ? self->source : self->frame + first * frame_stride(sizes),
        .stride = resizes(sizes) ? padded_stride(sizes->width) : frame_stride(sizes),
        .width = sizes->width,
        .first = first,
        .lines = left < BAND_LINES ? left : BAND_LINES,
    };
    return true;
}

uint8_t *painter_close(painter *self) {
    uint8_t *frame = self->frame;
    resize_filter_free(&self->across);
    resize_filter_free(&self->down);
    free(self->source);
    free(self->ring);
    free((void *)self->tap_lines);
    free(self);
    return frame;
}
