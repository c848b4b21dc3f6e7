// The functions between two products, each of which leaves its result packed for the second.
#pragma once
#include <math.h>

// 2^x for x <= 86, within 2 ulp if exact and 1.1e-4 if half. It is constant below -86: no sum would notice, and
// subnormal results are slow. NaN stays NaN.
INLINE vector power_of_two(vector x) {
    static const float EXACT[] = {
        1.53533618e-4f, 1.33988744e-3f, 9.61843736e-3f, 5.55033247e-2f, 0.240226479f, 0.693147203f, 1};
    static const float HALF[] = {5.50089286e-2f, 0.24221096f, 0.693282928f, 1};
    const precision arithmetic = ARITHMETIC;
    const bool exact = arithmetic == PRECISION_EXACT;
    const float *minimax = exact ? EXACT : HALF;
    const int terms = (exact ? sizeof EXACT : sizeof HALF) / sizeof(float);

    // Adding 1.5 * 2^23 rounds x to an integer in the low bits, which with the bias is the result's exponent.
    const float shifter = 0x1.8p23f + 127;
    x = greater(splat(-86), x);
    const vector shifted = x + shifter, fraction = x - (shifted - shifter);
    vector sum = splat(minimax[0]);
    for (int i = 1; i < terms; i++) sum = fused(sum, fraction, splat(minimax[i]));
    return sum * (vector)((vector_bits)shifted << 23);
}

TARGET static void pack_panel(line *out, const line *in, int count) {
    for (int i = 0; i < count; i += 2)
        for (int v = 0; v < LINE_VECTORS; v++) pack_pair(out, i, v, VECTOR(in[i], v), VECTOR(in[i + 1], v));
}

INLINE vector swiglu(const line *sums, const float *bias, int i, int v) {
    const vector limit = splat(SWIGLU_LIMIT);
    const vector gate = lesser(limit, VECTOR(sums[i], v) + bias[i]);
    const vector up = greater(-limit, lesser(limit, VECTOR(sums[STRIP / 2 + i], v) + bias[STRIP / 2 + i]));
    return gate / (1 + power_of_two(lesser(splat(86), gate * (float)-M_LOG2E))) * up;
}

TARGET static void pack_swiglu(line *out, const line *sums, const float *bias) {
    for (int i = 0; i < STRIP / 2; i += 2)
        for (int v = 0; v < LINE_VECTORS; v++)
            pack_pair(out, i, v, swiglu(sums, bias, i, v), swiglu(sums, bias, i + 1, v));
}

// Four chains hide the latency of each comparison.
INLINE vector highest_score(const line *scores, int keys, int v, vector so_far) {
    vector highest[CELL_PATCHES] = {so_far, so_far, so_far, so_far};
    for (int key = 0; key < keys; key += CELL_PATCHES)
        for (int i = 0; i < CELL_PATCHES; i++) highest[i] = greater(highest[i], VECTOR(scores[key + i], v));
    return greater(greater(highest[0], highest[1]), greater(highest[2], highest[3]));
}

TARGET static void pack_softmax(line *out, const line *scores, int keys, running_softmax *state) {
    for (int v = 0; v < LINE_VECTORS; v++) {
        const vector maximum = highest_score(scores, keys, v, VECTOR(state->maximum, v));
        vector total = {0};
        for (int key = 0; key < keys; key += 2) {
            const vector first = power_of_two(VECTOR(scores[key], v) - maximum);
            const vector second = power_of_two(VECTOR(scores[key + 1], v) - maximum);
            pack_pair(out, key, v, first, second);
            total += first + second;
        }
        for (int key = keys; key % STEP_VALUES; key += 2) pack_pair(out, key, v, splat(0), splat(0));

        const vector decay = power_of_two(VECTOR(state->maximum, v) - maximum);
        VECTOR(state->maximum, v) = maximum;
        VECTOR(state->total, v) = fused(VECTOR(state->total, v), decay, total);
        for (int i = 0; i < HEAD_WIDTH; i++) VECTOR(state->weighted[i], v) *= decay;
    }
}

#define PACKING_KERNELS                                                                                                \
    .arithmetic = ARITHMETIC, .step_values = STEP_VALUES, .pack_weights = pack_weights, .pack_panel = pack_panel,      \
    .pack_swiglu = pack_swiglu, .pack_softmax = pack_softmax
