// A band of source lines is resized across into a ring of lines, and from there down into the frame. All of that stays
// in the cache. A source that keeps its size is written straight into the frame.
//
// A source that is not upright is resized as it is stored, and turned last, when it is small. To give the bytes of
// turning it first, a reversed axis has a mirrored filter, and a source on its side is resized down and then across.
#include "encoder/media/image/painter.h"

#include "encoder/media/image/resize.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

// A band of a photograph fits the L2 cache, and a turned one is still written in runs longer than a cache line.
enum { BAND_LINES = 8 * RESIZE_LINES };

struct painter {
    layout sizes, stored; // upright, and as the source lies
    int orientation;
    uint8_t *frame;
    band current;
    uint8_t *unturned; // a band of the content, unless the source is upright

    // Only when resizing. Line y of the source lies at y % ring_lines.
    resize_filter across, down;
    uint8_t *wide; // the lines that are next resized across
    uint8_t *ring;
    int ring_lines, resized_lines;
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

static layout unturned_sizes(const layout *sizes, int orientation) {
    if (!orientation_swaps_axes(orientation)) return *sizes;
    return (layout){sizes->height,        sizes->width,         sizes->content_height,
                    sizes->content_width, sizes->canvas_height, sizes->canvas_width};
}

// Whole bands, enough for one new band and the taps of one line of the content.
static int ring_lines(const layout *stored) {
    const int taps = 4 * (stored->height / stored->content_height + 1) + 1;
    return MIN(taps / BAND_LINES + 2, stored->height / BAND_LINES + 1) * BAND_LINES;
}

static size_t ring_stride(const layout *stored, int orientation) {
    return padded_stride(orientation_swaps_axes(orientation) ? stored->width : stored->content_width);
}

size_t painter_bytes(const layout *sizes, int orientation) {
    const layout stored = unturned_sizes(sizes, orientation);
    const size_t unturned = orientation == UPRIGHT ? 0 : BAND_LINES * padded_stride(stored.content_width);
    const size_t frame = frame_stride(sizes) * sizes->canvas_height;
    if (!resizes(sizes)) return frame + unturned;
    const size_t filters = (size_t)128 * (sizes->width + sizes->height + sizes->canvas_width + sizes->canvas_height);
    return frame + unturned + filters + BAND_LINES * padded_stride(stored.width) +
           ring_lines(&stored) * ring_stride(&stored, orientation);
}

static bool prepare_resize(painter *self) {
    const layout *stored = &self->stored;
    self->ring_lines = ring_lines(stored);
    self->wide = calloc(BAND_LINES, padded_stride(stored->width));
    self->ring = malloc(self->ring_lines * ring_stride(stored, self->orientation));
    self->tap_lines = (const uint8_t **)malloc(self->ring_lines * sizeof *self->tap_lines);
    return self->wide && self->ring && self->tap_lines &&
           resize_filter_make(&self->across, stored->width, stored->content_width,
                              orientation_from_right(self->orientation)) &&
           resize_filter_make(&self->down, stored->height, stored->content_height,
                              orientation_from_bottom(self->orientation));
}

painter *painter_open(const layout *sizes, int orientation, failure *why) {
    painter *self = malloc(sizeof *self);
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    *self = (painter){.sizes = *sizes, .stored = unturned_sizes(sizes, orientation), .orientation = orientation};
    self->frame = pixels_allocate(frame_stride(sizes) * sizes->canvas_height);
    if (orientation != UPRIGHT) self->unturned = malloc(BAND_LINES * padded_stride(self->stored.content_width));
    if (self->frame && (orientation == UPRIGHT || self->unturned) && (!resizes(sizes) || prepare_resize(self)))
        return self;
    free(painter_close(self));
    fail_out_of_memory(why);
    return NULL;
}

static size_t content_stride(const painter *self) {
    return self->unturned ? padded_stride(self->stored.content_width) : frame_stride(&self->sizes);
}

static uint8_t *content_line(const painter *self, int y) {
    return self->unturned ? self->unturned + y % BAND_LINES * content_stride(self)
                          : self->frame + y * content_stride(self);
}

static uint8_t *ring_line(const painter *self, int y) {
    return self->ring + y % self->ring_lines * ring_stride(&self->stored, self->orientation);
}

// Moves the unturned band, which ends with line `last` of the content, to its place in the frame.
static void turn_band(const painter *self, int last) {
    const bool sideways = orientation_swaps_axes(self->orientation);
    const int width = self->stored.content_width, lines = last % BAND_LINES + 1;
    const ptrdiff_t stride = (ptrdiff_t)content_stride(self), next_line = (ptrdiff_t)frame_stride(&self->sizes);
    ptrdiff_t right = sideways ? next_line : 3, down = sideways ? 3 : next_line;
    uint8_t *out = self->frame;
    if (orientation_from_right(self->orientation)) {
        out += right * (width - 1);
        right = -right;
    }
    if (orientation_from_bottom(self->orientation)) {
        out += down * (self->stored.content_height - 1);
        down = -down;
    }
    out += down * (last + 1 - lines);
    const uint8_t *in = self->unturned;
    for (int x = 0; x < width; x++, out += right, in += 3)
        for (int y = 0; y < lines; y++) memcpy(out + y * down, in + y * stride, 3);
}

// torchvision skips an axis that keeps its length. Its filter is the identity, so running it gives the same.
static void resize_band(painter *self) {
    const resize_kernels *kernels = resize_fastest();
    const band *in = &self->current;
    const resize_filter *down = &self->down;
    const bool sideways = orientation_swaps_axes(self->orientation);
    const size_t wide_stride = padded_stride(self->stored.width);

    for (int line = 0; !sideways && line < in->lines; line += RESIZE_LINES)
        kernels->horizontal(ring_line(self, in->first + line), ring_stride(&self->stored, self->orientation),
                            in->pixels + line * in->stride, in->stride, &self->across);

    int y = self->resized_lines;
    for (; y < down->outputs && down->first[y] + down->taps[y] <= in->first + in->lines; y++) {
        const bool is_last = y + 1 == down->outputs;
        const int in_group = y % RESIZE_LINES;
        for (int j = 0; j < down->taps[y]; j++) self->tap_lines[j] = ring_line(self, down->first[y] + j);
        kernels->vertical(sideways ? self->wide + in_group * wide_stride : content_line(self, y), self->tap_lines, down,
                          y, (size_t)3 * (sideways ? self->stored.width : self->stored.content_width));
        if (sideways && (is_last || in_group + 1 == RESIZE_LINES))
            kernels->horizontal(content_line(self, y - in_group), content_stride(self), self->wide, wide_stride,
                                &self->across);
        if (self->unturned && (is_last || (y + 1) % BAND_LINES == 0)) turn_band(self, y);
    }
    self->resized_lines = y;
}

static void pad(uint8_t *frame, const layout *sizes) {
    const size_t stride = frame_stride(sizes);
    for (int y = 0; y < sizes->canvas_height; y++) {
        const size_t content = y < sizes->content_height ? (size_t)3 * sizes->content_width : 0;
        memset(frame + y * stride + content, 0, stride - content);
    }
}

bool painter_next(painter *self, band *next) {
    const layout *stored = &self->stored;
    const int first = self->current.first + self->current.lines, left = stored->height - first;
    if (resizes(stored))
        resize_band(self);
    else if (self->unturned && first > 0)
        turn_band(self, first - 1);
    if (left == 0) {
        pad(self->frame, &self->sizes);
        return false;
    }

    *next = self->current = (band){
        .pixels = !resizes(stored)                            ? content_line(self, first)
                  : orientation_swaps_axes(self->orientation) ? ring_line(self, first)
                                                              : self->wide,
        .stride = resizes(stored) ? padded_stride(stored->width) : content_stride(self),
        .width = stored->width,
        .first = first,
        .lines = MIN(left, BAND_LINES),
    };
    return true;
}

uint8_t *painter_close(painter *self) {
    uint8_t *frame = self->frame;
    resize_filter_free(&self->across);
    resize_filter_free(&self->down);
    free(self->unturned);
    free(self->wide);
    free(self->ring);
    free((void *)self->tap_lines);
    free(self);
    return frame;
}

uint8_t *painter_finish(painter *self, bool complete) {
    uint8_t *frame = painter_close(self);
    if (complete) return frame;
    free(frame);
    return NULL;
}
