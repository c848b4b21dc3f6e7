// The two softmaxes of attention. Which one an image takes depends on the block and on that image alone.
// Each turns a step's scores, in units of log2, into pairs of 16-bit weights. A thread holds parts of two rows, as both
// mma.sync and wgmma leave them: pair i belongs to row i % 2. Neither sums its weights; the product with v does.
#pragma once
#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/cubic_exp2.cuh"
#include "kernels/score_bound.h"

static_assert(MAX_BATCH_ROWS <= 1 << 19, "SCORE_BOUND allows for no more keys");

__host__ __device__ constexpr bool takes_bounded_softmax(bool scores_are_bounded, int image_rows) {
    return scores_are_bounded && image_rows >= LEAST_BOUNDED_ROWS;
}

// Equal rows, as in flat colour, would all be rounded with the same error, which attention's average would keep and
// later steps magnify. So each row of an image gets its own 16 bits, spaced evenly by the golden ratio, to vary it.
DEVICE int spread(const row_place &place) { return int(place.index * 0x9e3779b9u >> 16); }

// For narrow_v. Negative where v stays FP16.
DEVICE int v_dither(bool scores_are_bounded, const row_place &place) {
    return takes_bounded_softmax(scores_are_bounded, place.image_rows) ? spread(place) : -1;
}

// v in the type of its softmax's weights. BF16 is rounded up past a threshold that differs from row to row.
DEVICE uint4 narrow_v(const run<8> &v, int dither) {
    const auto pair = [&](int i) {
        return __byte_perm(__float_as_uint(v[i]) + dither, __float_as_uint(v[i + 1]) + dither, 0x7632);
    };
    return dither >= 0 ? uint4{pair(0), pair(2), pair(4), pair(6)} : v.to_halves();
}

// Gives the keys past the image's end a score that has no weight.
template <int N> DEVICE void mask_scores(float (&scores)[N], int valid_keys, float absent) {
    if (valid_keys >= 2 * N) return;
#pragma unroll
    for (int i = 0; i < N; i++)
        if (i / 4 * 8 + i % 2 >= valid_keys - int(threadIdx.x % 4) * 2) scores[i] = absent;
}

// For scores within SCORE_BOUND, which need no shift. One pair in CUBIC_EVERY spares the special function unit.
constexpr int NO_CUBIC = 1 << 30;
template <int CUBIC_EVERY> struct bounded_softmax {
    using weight_type = nv_bfloat16;
    static constexpr bool BOUNDED = true;
    static constexpr float ABSENT = -127; // the score of a key past the image's end

    template <int N> DEVICE void weigh_first(uint32_t (&weights)[N], const float (&scores)[2 * N]) {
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
// and raised in the rare step in which a weight overflows. Just after a shift, the row's largest weight is 2^PEAK,
// which keeps the small ones normal. `unrounded` sees each pair of weights first.
template <int PEAK = 4> struct general_softmax {
    using weight_type = half;
    static constexpr bool BOUNDED = false;
    static constexpr float ABSENT = -INFINITY;

    struct unseen {
        DEVICE void operator()(int, float2) const {}
    };

    float shift[2] = {-INFINITY, -INFINITY}; // so that `weigh` can take the first step too, a little more slowly

    template <int N> static DEVICE float shift_for(const float (&scores)[N], int row) {
        float peak = -INFINITY;
#pragma unroll
        for (int i = 2 * row; i < N; i += 4) peak = fmaxf(peak, fmaxf(scores[i], scores[i + 1]));
        return lanes_max<4>(peak) - PEAK;
    }

    template <int N, class Observer>
    DEVICE void exponentiate(uint32_t (&weights)[N], const float (&scores)[2 * N], Observer unrounded) const {
#pragma unroll
        for (int i = 0; i < N; i++) {
            const float2 pair = {fast_exp2(scores[2 * i] - shift[i % 2]), fast_exp2(scores[2 * i + 1] - shift[i % 2])};
            unrounded(i, pair);
            weights[i] = pack<half>(pair.x, pair.y);
        }
    }

    // Positive halves order like their bits, and Hopper takes the maxima of three pairs in one instruction.
    static DEVICE uint32_t highest_of(uint32_t a, uint32_t b, uint32_t c) {
#if __CUDA_ARCH__ == 900
        return __vimax3_u16x2(a, b, c);
#else
        asm("max.f16x2 %0, %0, %1; max.f16x2 %0, %0, %2;" : "+&r"(a) : "r"(b), "r"(c));
        return a;
#endif
    }

    template <int N> static DEVICE bool all_finite(const uint32_t (&weights)[N]) {
        uint32_t highest = 0;
#pragma unroll
        for (int i = 0; i < N; i += 2) highest = highest_of(highest, weights[i], weights[i + 1]);
        return __all_sync(ALL_LANES, ((highest + 0x04000400) & 0x80008000) == 0); // infinity is 0x7c00
    }

    template <int N> DEVICE void weigh_first(uint32_t (&weights)[N], const float (&scores)[2 * N]) {
        shift[0] = shift_for(scores, 0);
        shift[1] = shift_for(scores, 1);
        exponentiate(weights, scores, unseen{});
    }

    // Looking for an overflow afterwards lets the shifts fall between the exponentials. A raise also rescales `sums`.
    template <int N, int M, class Observer = unseen>
    DEVICE void weigh(uint32_t (&weights)[N], const float (&scores)[2 * N], float (&sums)[M], Observer unrounded = {}) {
        exponentiate(weights, scores, unrounded);
        if (all_finite(weights)) return;
#pragma unroll
        for (int row = 0; row < 2; row++) {
            const float raised = fmaxf(shift[row], shift_for(scores, row)), decay = fast_exp2(shift[row] - raised);
            shift[row] = raised;
#pragma unroll
            for (int i = 2 * row; i < M; i += 4) {
                sums[i] *= decay;
                sums[i + 1] *= decay;
            }
        }
        exponentiate(weights, scores, unrounded);
    }
};
