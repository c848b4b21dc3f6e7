// The functions between two products, each of which leaves its result packed for the second.
#pragma once
#include <math.h>

// Beyond this power either way, no sum would notice a difference, and subnormal results are slow.
#define LARGEST_POWER 86

INLINE vector clamped_power_of_two(vector x) { return power_of_two(greater(splat(-LARGEST_POWER), x)); }

TARGET static void pack_panel(line *out, const line *in, int count, row_mask followers) {
    for (int i = 0; i < count; i += 2)
        for (int v = 0; v < LINE_VECTORS; v++) pack_pair(out, i, v, VECTOR(in[i], v), VECTOR(in[i + 1], v), followers);
}

INLINE vector swiglu(const line *sums, const float *bias, int i, int v) {
    const vector limit = splat(SWIGLU_LIMIT);
    const vector gate = lesser(limit, VECTOR(sums[i], v) + bias[i]);
    const vector up = greater(-limit, lesser(limit, VECTOR(sums[STRIP / 2 + i], v) + bias[STRIP / 2 + i]));
    return gate / (1 + clamped_power_of_two(lesser(splat(LARGEST_POWER), gate * (float)-M_LOG2E))) * up;
}

TARGET static void pack_swiglu(line *out, const line *sums, const float *bias) {
    for (int i = 0; i < STRIP / 2; i += 2)
        for (int v = 0; v < LINE_VECTORS; v++)
            pack_pair(out, i, v, swiglu(sums, bias, i, v), swiglu(sums, bias, i + 1, v), 0);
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
            const vector first = clamped_power_of_two(VECTOR(scores[key], v) - maximum);
            const vector second = clamped_power_of_two(VECTOR(scores[key + 1], v) - maximum);
            pack_pair(out, key, v, first, second, 0);
            total += first + second;
        }
        for (int key = keys; key % STEP_VALUES; key += 2) pack_pair(out, key, v, splat(0), splat(0), 0);

        const vector decay = clamped_power_of_two(VECTOR(state->maximum, v) - maximum);
        VECTOR(state->maximum, v) = maximum;
        VECTOR(state->total, v) = fused(VECTOR(state->total, v), decay, total);
        for (int i = 0; i < HEAD_WIDTH; i++) VECTOR(state->weighted[i], v) *= decay;
    }
}

#define PACKING_KERNELS                                                                                                \
    .step_values = STEP_VALUES, .pack_weights = pack_weights, .pack_panel = pack_panel, .pack_swiglu = pack_swiglu,    \
    .pack_softmax = pack_softmax
