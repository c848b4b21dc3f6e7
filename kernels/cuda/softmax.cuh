// The two softmaxes of Hopper's attention. Each turns a step's scores, in units of log2, into pairs of 16-bit weights.
// A thread holds parts of two rows: pair i belongs to row i % 2. Neither sums its weights; the product with v does.
//
// While the tensor cores run, a warp's exponential takes about 10.5 cycles, not 8, and so outlasts a score's products.
// Two or three other instructions fit beside each. They must be spread out, as a dense run stalls the tensor cores.
#pragma once
#include "kernels/cuda/cubic_exp2.cuh"

// For scores within SCORE_BOUND, which need no shift.
struct bounded_softmax {
    using weight_type = nv_bfloat16;
    static constexpr bool BOUNDED = true;
    static constexpr float ABSENT = -127; // the score of a key past the image's end

    template <int N> DEVICE void weigh_first(uint32_t (&weights)[N], const float (&scores)[2 * N]) {
        constexpr int CUBIC_EVERY = 3; // any more often, and there are too many instructions
#pragma unroll
        for (int i = 0; i < N; i++) {
            const float low = scores[2 * i], high = scores[2 * i + 1];
            if ((i + 1) % CUBIC_EVERY == 0)
                weights[i] = cubic_exp2(low, high, i < CUBIC_EVERY ? 0 : weights[i - CUBIC_EVERY]);
            else
                weights[i] = pack<nv_bfloat16>(fast_exp2(low), fast_exp2(high));
        }
    }

    template <int N, int M> DEVICE void weigh(uint32_t (&weights)[N], const float (&scores)[2 * N], float (&)[M]) {
        weigh_first(weights, scores);
    }
};

// For any scores. A row's shift need not be its maximum, only near enough for FP16. So it is set by the first step,
// and raised in the rare step in which a weight overflows.
struct general_softmax {
    using weight_type = half;
    static constexpr bool BOUNDED = false;
    static constexpr float ABSENT = -INFINITY;
    static constexpr float PEAK = 4; // log2 of a row's largest weight just after a shift; keeps small ones normal

    float shift[2];

    template <int N> static DEVICE float shift_for(const float (&scores)[N], int row) {
        float peak = -INFINITY;
#pragma unroll
        for (int i = 2 * row; i < N; i += 4) peak = fmaxf(peak, fmaxf(scores[i], scores[i + 1]));
        return lanes_max<4>(peak) - PEAK;
    }

    template <int N> DEVICE void exponentiate(uint32_t (&weights)[N], const float (&scores)[2 * N]) const {
#pragma unroll
        for (int i = 0; i < N; i++)
            weights[i] =
                pack<half>(fast_exp2(scores[2 * i] - shift[i % 2]), fast_exp2(scores[2 * i + 1] - shift[i % 2]));
    }

    // Positive halves order like their bits, and Hopper takes the maxima of three pairs in one instruction.
    template <int N> static DEVICE bool all_finite(const uint32_t (&weights)[N]) {
        uint32_t highest = 0;
#pragma unroll
        for (int i = 0; i < N; i += 2) highest = __vimax3_u16x2(highest, weights[i], weights[i + 1]);
        return __all_sync(ALL_LANES, ((highest + 0x04000400) & 0x80008000) == 0); // infinity is 0x7c00
    }

    template <int N> DEVICE void weigh_first(uint32_t (&weights)[N], const float (&scores)[2 * N]) {
        shift[0] = shift_for(scores, 0), shift[1] = shift_for(scores, 1);
        exponentiate(weights, scores);
    }

    // Looking for an overflow afterwards lets the shifts fall between the exponentials. A raise also rescales `sums`.
    template <int N, int M> DEVICE void weigh(uint32_t (&weights)[N], const float (&scores)[2 * N], float (&sums)[M]) {
        exponentiate(weights, scores);
        if (all_finite(weights)) return;
#pragma unroll
        for (int row = 0; row < 2; row++) {
            const float raised = fmaxf(shift[row], shift_for(scores, row)), decay = fast_exp2(shift[row] - raised);
            shift[row] = raised;
#pragma unroll
            for (int i = 2 * row; i < M; i += 4) sums[i] *= decay, sums[i + 1] *= decay;
        }
        exponentiate(weights, scores);
    }
};
