// Norms, rotation and residuals, in loops over the lanes that the compiler vectorises.
#include "kernels/cpu/rows.h"

#include "base/vectorised.h"

#include <math.h>

enum { PAIRS = HEAD_WIDTH / 2, FREQUENCIES = PAIRS / 2 };

#define FOR_EACH_LANE _Pragma("omp simd") for (int lane = 0; lane < LANES; lane++)

// The compiler finds the shuffles for a block of 4 by 4.
static void transpose(float *restrict out, const float *restrict in, size_t rows, size_t columns) {
    typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
    for (size_t row = 0; row < rows; row += 4)
        for (size_t column = 0; column < columns; column += 4) {
            const float *from = in + row * columns + column;
            const four a = *(const four *)from, b = *(const four *)(from + columns);
            const four c = *(const four *)(from + 2 * columns), d = *(const four *)(from + 3 * columns);
            for (size_t i = 0; i < 4; i++) *(four *)(out + (column + i) * rows + row) = (four){a[i], b[i], c[i], d[i]};
        }
}

void panel_from_rows(line *out, const float *rows, int width) { transpose((float *)out, rows, LANES, width); }
void panel_to_rows(float *rows, const line *in, int width) { transpose(rows, (const float *)in, width, LANES); }

VECTORISED static void add_bias(line *out, const line *in, const float *bias, int width) {
    for (int i = 0; i < width; i++) {
        const float term = bias[i];
        FOR_EACH_LANE out[i].lanes[lane] = in[i].lanes[lane] + term;
    }
}

void panel_add_bias(line *out, const line *in, const float *bias, int width) { add_bias(out, in, bias, width); }

VECTORISED static void accumulate(line *out, const line *in, const float *bias, int width) {
    for (int i = 0; i < width; i++) {
        const float term = bias[i];
        FOR_EACH_LANE out[i].lanes[lane] += in[i].lanes[lane] + term;
    }
}

void panel_accumulate(line *out, const line *in, const float *bias, int width) { accumulate(out, in, bias, width); }

VECTORISED static void scale(line *out, const line *in, const line *factors, const float *gain, int width) {
    const line by_row = *factors;
    for (int i = 0; i < width; i++) {
        const float by_feature = gain ? gain[i] : 1;
        FOR_EACH_LANE out[i].lanes[lane] = in[i].lanes[lane] * by_row.lanes[lane] * by_feature;
    }
}

void panel_divide(line *values, const line *divisor, int width) {
    line inverse;
    FOR_EACH_LANE inverse.lanes[lane] = 1 / divisor->lanes[lane];
    scale(values, values, &inverse, NULL, width);
}

// In doubles, a large but finite row cannot overflow and be normed to zeros.
VECTORISED static void inverse_rms(line *out, const line *in, float epsilon, int width) {
    double squares[LANES] = {0};
    for (int i = 0; i < width; i++) FOR_EACH_LANE squares[lane] += (double)in[i].lanes[lane] * in[i].lanes[lane];
    FOR_EACH_LANE out->lanes[lane] = (float)(1 / sqrt(squares[lane] / width + epsilon));
}

void panel_rms_norm(line *out, const line *in, const float *gain, float epsilon, int width) {
    line factors;
    inverse_rms(&factors, in, epsilon, width);
    scale(out, in, &factors, gain, width);
}

void panel_set_turns(line *turns, int lane, patch_place place) {
    for (int i = 0; i < PAIRS; i++) {
        // The angle is rounded to float32 at each step, as in transformers.
        const float frequency = 1 / powf(ROTARY_BASE, (float)(i % FREQUENCIES) / FREQUENCIES);
        const float angle = (float)(i < FREQUENCIES ? place.row : place.column) * frequency;
        turns[i].lanes[lane] = cosf(angle);
        turns[PAIRS + i].lanes[lane] = sinf(angle);
    }
}

VECTORISED static void rotate(line *head, const line *turns) {
    for (int i = 0; i < PAIRS; i++) {
        FOR_EACH_LANE {
            const float cosine = turns[i].lanes[lane], sine = turns[PAIRS + i].lanes[lane];
            const float low = head[i].lanes[lane], high = head[PAIRS + i].lanes[lane];
            head[i].lanes[lane] = low * cosine - high * sine;
            head[PAIRS + i].lanes[lane] = high * cosine + low * sine;
        }
    }
}

void panel_norm_and_rotate(line *head, const float *gain, float epsilon, const line *turns) {
    panel_rms_norm(head, head, gain, epsilon, HEAD_WIDTH);
    rotate(head, turns);
}

void panel_layer_norm_gelu(line *values, const float *gain, const float *bias, int width) {
    double sums[LANES] = {0};
    for (int i = 0; i < width; i++) FOR_EACH_LANE sums[lane] += values[i].lanes[lane];
    for (int i = 0; i < width; i++) FOR_EACH_LANE values[i].lanes[lane] -= (float)(sums[lane] / width);
    panel_rms_norm(values, values, gain, NORM_EPSILON, width);
    for (int i = 0; i < width; i++)
        for (int lane = 0; lane < LANES; lane++) {
            const float x = values[i].lanes[lane] + bias[i];
            values[i].lanes[lane] = 0.5f * x * (1 + erff(x * (float)M_SQRT1_2));
        }
}
