// Norms, rotation, activations and pooling, in loops that the compiler vectorises.
#include "kernels/cpu/rows.h"

#include "base/vectorised.h"
#include "kernels/cpu/exponential.h"

#include <math.h>

// A sum runs in this many lanes, whatever the width of the machine's vectors, so its order is fixed.
enum { LANES = 16, PAIRS = HEAD_WIDTH / 2, FREQUENCIES = PAIRS / 2 };

// The sum of (in - centre)^2. In doubles, a large but finite row cannot overflow and be normed to zeros.
VECTORISED static double squares_about(const float *in, double centre, int width) {
    double lanes[LANES] = {0}, sum = 0;
    for (int i = 0; i < width; i += LANES)
#pragma omp simd
        for (int j = 0; j < LANES; j++) lanes[j] += (in[i + j] - centre) * (in[i + j] - centre);
    for (int j = 0; j < LANES; j++) sum += lanes[j];
    return sum;
}

static float inverse_deviation(const float *in, double centre, int width) {
    return (float)(1 / sqrt(squares_about(in, centre, width) / width + NORM_EPSILON));
}

void row_add(float *out, const float *in, int width) {
    for (int i = 0; i < width; i++) out[i] += in[i];
}

void row_rms_norm(float *out, const float *in, const float *gain, int width) {
    const float scale = inverse_deviation(in, 0, width);
    for (int i = 0; i < width; i++) out[i] = in[i] * scale * gain[i];
}

void row_turns(float *turns, patch_place place) {
    for (int i = 0; i < PAIRS; i++) {
        // The angle is rounded to float32 at each step, as in transformers.
        const float frequency = 1 / powf(ROTARY_BASE, (float)(i % FREQUENCIES) / FREQUENCIES);
        const float angle = (float)(i < FREQUENCIES ? place.row : place.column) * frequency;
        turns[i] = cosf(angle);
        turns[PAIRS + i] = sinf(angle);
    }
}

void row_norm_and_rotate(float *restrict out, const float *in, const float *gain, const float *turns) {
    float normed[HEAD_WIDTH];
    row_rms_norm(normed, in, gain, HEAD_WIDTH);
    for (int i = 0; i < PAIRS; i++) {
        const float cosine = turns[i], sine = turns[PAIRS + i];
        out[i] = normed[i] * cosine - normed[PAIRS + i] * sine;
        out[PAIRS + i] = normed[PAIRS + i] * cosine + normed[i] * sine;
    }
}

// Unlike fminf, these comparisons let NaN through.
VECTORISED static void swiglu(float *out, const float *gate, const float *up, int width) {
    for (int i = 0; i < width; i++) {
        const float g = gate[i] > SWIGLU_LIMIT ? SWIGLU_LIMIT : gate[i];
        const float u = up[i] > SWIGLU_LIMIT ? SWIGLU_LIMIT : up[i] < -SWIGLU_LIMIT ? -SWIGLU_LIMIT : up[i];
        out[i] = g / (1 + exponential(-g)) * u;
    }
}

void row_swiglu(float *out, const float *gate, const float *up, int width) { swiglu(out, gate, up, width); }

void row_layer_norm_gelu(float *values, const float *gain, const float *bias, int width) {
    double sum = 0;
    for (int i = 0; i < width; i++) sum += values[i];
    const float mean = (float)(sum / width), scale = inverse_deviation(values, mean, width);
    for (int i = 0; i < width; i++) {
        const float x = (values[i] - mean) * scale * gain[i] + bias[i];
        values[i] = 0.5f * x * (1 + erff(x * (float)M_SQRT1_2));
    }
}

void rows_mean(float *out, const float *in, int rows, int width) {
    double sums[OUT_WIDTH] = {0};
    for (int row = 0; row < rows; row++, in += width)
        for (int i = 0; i < width; i++) sums[i] += in[i];
    for (int i = 0; i < width; i++) out[i] = (float)(sums[i] / rows);
}

void row_normalize(float *values, int width) {
    const double length = sqrt(squares_about(values, 0, width));
    if (length == 0) return;
    for (int i = 0; i < width; i++) values[i] = (float)(values[i] / length);
}

bool row_store(void *out, value_type type, const float *in, int width) {
    float stored[OUT_WIDTH];
    values_narrow(out, type, in, width);
    values_widen(stored, out, type, width);
    int finite = 0;
    for (int i = 0; i < width; i++) finite += isfinite(stored[i]) != 0;
    return finite == width;
}
