// The weights of torchvision's resize, and its two passes in plain C.
#include "encoder/media/image/resize.h"

#include <math.h>
#include <stdlib.h>

enum { MAX_PRECISION = 22 };

// Keys' cubic, in torch's order of operations.
static double cubic(double x) {
    const double a = -0.5;
    x = fabs(x);
    if (x < 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

// Sets each output's taps and their weights, which sum to 1. Returns the largest weight.
static double weigh(double *exact, resize_filter *filter, int inputs, double scale, int max_taps, bool mirrored) {
    const double support = 2 * fmax(scale, 1), inverse = 1 / fmax(scale, 1);
    double largest = 0;
    for (int i = 0; i < filter->outputs; i++, exact += filter->pitch) {
        const double centre = scale * ((mirrored ? filter->outputs - 1 - i : i) + 0.5);
        const int first = (int)fmax(centre - support + 0.5, 0), end = (int)fmin(centre + support + 0.5, inputs);
        const int taps = end - first < max_taps ? end - first : max_taps;
        double sum = 0;
        for (int j = 0; j < taps; j++)
            sum += exact[mirrored ? taps - 1 - j : j] = cubic((first + j - centre + 0.5) * inverse);
        for (int j = 0; j < taps; j++) largest = fmax(largest, exact[j] /= sum);
        filter->first[i] = mirrored ? inputs - first - taps : first;
        filter->taps[i] = taps;
    }
    return largest;
}

bool resize_filter_make(resize_filter *out, int inputs, int outputs, bool mirrored) {
    const double scale = (double)inputs / outputs;
    const int max_taps = 2 * (int)ceil(2 * fmax(scale, 1)) + 1;
    *out = (resize_filter){.outputs = outputs, .pitch = (max_taps + 3) / 4 * 4};
    const size_t count = (size_t)outputs * out->pitch;
    out->first = malloc(outputs * sizeof *out->first);
    out->taps = malloc(outputs * sizeof *out->taps);
    out->weights = malloc(count * sizeof *out->weights);
    double *exact = calloc(count, sizeof *exact);
    if (!out->first || !out->taps || !out->weights || !exact) {
        free(exact);
        return false;
    }

    const double largest = weigh(exact, out, inputs, scale, max_taps, mirrored);
    while (out->precision < MAX_PRECISION && (int)(0.5 + largest * (2 << out->precision)) <= INT16_MAX)
        out->precision++;
    for (size_t i = 0; i < count; i++)
        out->weights[i] = (int16_t)(exact[i] * (1 << out->precision) + copysign(0.5, exact[i]));
    free(exact);
    return true;
}

void resize_filter_free(resize_filter *filter) {
    free(filter->first);
    free(filter->taps);
    free(filter->weights);
}

static uint8_t to_sample(int sum, int precision) {
    const int value = (sum + (1 << (precision - 1))) >> precision;
    return value < 0 ? 0 : value > 255 ? 255 : value;
}

static void horizontal(uint8_t *out, size_t out_stride, const uint8_t *in, size_t in_stride,
                       const resize_filter *filter) {
    for (int line = 0; line < RESIZE_LINES; line++, out += out_stride, in += in_stride)
        for (size_t x = 0; x < (size_t)filter->outputs; x++) {
            const int16_t *weights = filter->weights + x * filter->pitch;
            const uint8_t *pixel = in + (size_t)3 * filter->first[x];
            int sums[3] = {0};
            for (int j = 0; j < filter->taps[x]; j++, pixel += 3)
                for (int c = 0; c < 3; c++) sums[c] += weights[j] * pixel[c];
            for (int c = 0; c < 3; c++) out[3 * x + c] = to_sample(sums[c], filter->precision);
        }
}

static void vertical(uint8_t *out, const uint8_t *const *lines, const resize_filter *filter, int index, size_t bytes) {
    enum { RUN = 256 }; // sums kept at once, so that the compiler can vectorise along the line
    const int16_t *weights = filter->weights + (size_t)index * filter->pitch;
    const int precision = filter->precision;
    for (size_t x = 0; x < bytes; x += RUN) {
        const size_t run = bytes - x < RUN ? bytes - x : RUN;
        int sums[RUN] = {0};
        for (int j = 0; j < filter->taps[index]; j++)
            for (size_t i = 0; i < run; i++) sums[i] += weights[j] * lines[j][x + i];
        for (size_t i = 0; i < run; i++) out[x + i] = to_sample(sums[i], precision);
    }
}

const resize_kernels resize_portable = {horizontal, vertical};
