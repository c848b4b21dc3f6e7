// torchvision's antialiased bicubic resize of 8-bit RGB, one axis at a time, to the bit.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    RESIZE_LINES = 4,  // lines that a horizontal kernel takes at once
    RESIZE_SLACK = 16, // bytes past the end of a line that it may read, and write
};

// Output i is clamp((2^(precision - 1) + sum of weight[i][j] * input[first[i] + j], j < taps[i]) >> precision).
typedef struct {
    int outputs, precision;
    int pitch; // from one output's weights to the next's: a multiple of 4, filled up with zeros
    int *first, *taps;
    int16_t *weights;
} resize_filter;

// A `mirrored` filter takes its inputs and gives its outputs in reverse order.
// Fails only for lack of memory; the filter is to be freed either way.
bool resize_filter_make(resize_filter *out, int inputs, int outputs, bool mirrored);
void resize_filter_free(resize_filter *filter);

typedef struct {
    void (*horizontal)(uint8_t *out, size_t out_stride, const uint8_t *in, size_t in_stride,
                       const resize_filter *filter);
    // Line `index` of the output, from the input lines of its taps.
    void (*vertical)(uint8_t *out, const uint8_t *const *lines, const resize_filter *filter, int index, size_t bytes);
} resize_kernels;

// All kernels give the same bytes.
extern const resize_kernels resize_portable;
const resize_kernels *resize_fastest(void);
