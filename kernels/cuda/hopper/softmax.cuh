// The two softmaxes of Hopper's attention. Each turns a step's scores, in units of log2, into weights in place.
// A thread holds parts of two rows: score i belongs to row i / 2 % 2. Neither sums its weights; the product with v
// does.
#pragma once
#include "kernels/cuda/device.cuh"

// For scores within SCORE_BOUND: one instruction a score.
struct bounded_softmax {
    using weight_type = nv_bfloat16;
    static constexpr bool BOUNDED = true;

    template <int N> DEVICE void weigh_first(float (&scores)[N]) { weigh(scores); }
    template <int N> DEVICE void weigh(float (&scores)[N]) {
#pragma unroll
        for (float &score : scores) score = fast_exp2(score);
    }
    template <int N> DEVICE void rescale(float (&)[N]) {}
};

// For any scores. A row's shift need not be its maximum, only near enough for FP16. So it is set by the first step,
// and raised in the rare step that has a score too far above it.
struct general_softmax {
    using weight_type = half;
    static constexpr bool BOUNDED = false;
    static constexpr float PEAK =
        4; // log2 of the largest weight just after a shift; keeps small ones out of the subnormals
    static constexpr float LIMIT = 15; // log2 of the largest weight ever

    float shift[2], decay[2];
    bool raised = false;

    template <int N> static DEVICE float row_peak(const float (&scores)[N], int row) {
        float peak = -INFINITY;
#pragma unroll
        for (int i = 2 * row; i < N; i += 4) peak = fmaxf(peak, fmaxf(scores[i], scores[i + 1]));
        return lanes_max<4>(peak);
    }

    template <int N> DEVICE void weigh_first(float (&scores)[N]) {
        shift[0] = row_peak(scores, 0) - PEAK, shift[1] = row_peak(scores, 1) - PEAK;
#pragma unroll
        for (int i = 0; i < N; i++) scores[i] = fast_exp2(scores[i] - shift[i / 2 % 2]);
    }

    template <int N> DEVICE void weigh(float (&scores)[N]) {
        // Positive floats order like their bits, and Hopper takes the maximum of three integers in one instruction.
        int highest[2] = {};
#pragma unroll
        for (int i = 0; i < N; i += 2) {
            const int row = i / 2 % 2;
            scores[i] -= shift[row], scores[i + 1] -= shift[row];
            highest[row] = __vimax3_s32(highest[row], __float_as_int(scores[i]), __float_as_int(scores[i + 1]));
        }
        raised = __any_sync(ALL_LANES, max(highest[0], highest[1]) > __float_as_int(LIMIT));
        if (raised) {
            float rise[2];
#pragma unroll
            for (int row = 0; row < 2; row++) {
                const float peak = lanes_max<4>(__int_as_float(highest[row]));
                // Taken as a difference, so that the scores below lose exactly what later ones will.
                const float next = peak > LIMIT ? shift[row] + (peak - PEAK) : shift[row];
                rise[row] = next - shift[row], shift[row] = next, decay[row] = fast_exp2(-rise[row]);
            }
#pragma unroll
            for (int i = 0; i < N; i++) scores[i] -= rise[i / 2 % 2];
        }
#pragma unroll
        for (float &score : scores) score = fast_exp2(score);
    }

    // Brings the sums over earlier steps to the present shift.
    template <int N> DEVICE void rescale(float (&sums)[N]) {
        if (!raised) return;
#pragma unroll
        for (int i = 0; i < N; i++) sums[i] *= decay[i / 2 % 2];
    }
};
