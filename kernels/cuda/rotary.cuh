// The norm and rotation of a head of q or k. Four lanes hold the head: each has 8 values of the low half, and their
// partners in the high half. The first two lanes turn by the patch's row, the others by its column.
#pragma once
#include "kernels/cuda/device.cuh"

struct rotation {
    run<8> cosine, sine;

    // Computed, since a table's loads would stall an epilogue. The fast sine is within 5e-7.
    template <bool EXACT> static DEVICE rotation of(int patch_y, int patch_x) {
        // 1 / 10000^(i / 16), rounded twice as transformers does: far along a strip, an ulp here is a visible angle.
        constexpr float FREQUENCIES[] = {
            1.0f,  0.56234133f,   0.31622776f,   0.17782794f,   0.1f,   0.05623413f,   0.03162278f,   0.017782794f,
            0.01f, 0.0056234132f, 0.0031622779f, 0.0017782794f, 0.001f, 0.0005623413f, 0.0003162278f, 0.00017782794f};
        constexpr float TURN_HIGH = float(2 * M_PI), TURN_LOW = float(2 * M_PI - TURN_HIGH), ROUNDER = 0x1.8p23f;
        const float position = float(threadIdx.x % 4 < 2 ? patch_y : patch_x);
        rotation made;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const float angle = __fmul_rn(position, threadIdx.x % 2 ? FREQUENCIES[8 + i] : FREQUENCIES[i]);
            const float turns = fmaf(angle, 1 / TURN_HIGH, ROUNDER) - ROUNDER;
            const float rest = fmaf(turns, -TURN_LOW, fmaf(turns, -TURN_HIGH, angle));
            if constexpr (EXACT)
                sincospif(rest * float(M_1_PI), &made.sine[i], &made.cosine[i]);
            else
                __sincosf(rest, &made.sine[i], &made.cosine[i]);
        }
        return made;
    }

    // `gain` points at the gain of low[0].
    DEVICE void norm_and_rotate(run<8> &low, run<8> &high, const float *gain, float epsilon) const {
        const float squares = lanes_sum<4>(low.sum_of_squares() + high.sum_of_squares());
        const float scale = inverse_rms(squares, HEAD_WIDTH, epsilon);
        low *= run<8>::load(gain);
        high *= run<8>::load(gain + HEAD_WIDTH / 2);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const float a = low[i], b = high[i];
            low[i] = fmaf(a, cosine[i], -(b * sine[i])) * scale;
            high[i] = fmaf(b, cosine[i], a * sine[i]) * scale;
        }
    }
};
