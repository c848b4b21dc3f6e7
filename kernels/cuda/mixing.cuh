// The end of attention in 16 bits, for 16 queries that a warp holds.
#pragma once
#include "kernels/cuda/device.cuh"

// The product of the weights with v, which has a column of twos appended: so the last four values give the weights'
// sums.
using mixed_values = float[HEAD_WIDTH / 2 + 4];
constexpr uint32_t TWO = 0x4000; // the same bits in FP16 and BF16

// Each of four lanes has a quarter of four runs, and ends with one whole run.
DEVICE void transpose_quad(uint32_t (&quarters)[4]) {
#pragma unroll
    for (int distance = 1; distance <= 2; distance *= 2)
#pragma unroll
        for (int low = 0; low < 4; low++) {
            if (low & distance) continue;
            const bool upper = threadIdx.x & distance;
            const uint32_t got = __shfl_xor_sync(ALL_LANES, upper ? quarters[low] : quarters[low + distance], distance);
            quarters[low] = upper ? got : quarters[low];
            quarters[low + distance] = upper ? quarters[low + distance] : got;
        }
}

// Row r of a task goes to out + first + r * WIDTH. The warp has those from `warp_row`, and the task has `rows`.
DEVICE void store_mixed(half *out, unsigned first, const mixed_values &mixed, int warp_row, int rows) {
#pragma unroll
    for (int r = 0; r < 2; r++) {
        const int row = warp_row + r * 8 + threadIdx.x % WARP / 4;
        const float scale = 2 * fast_reciprocal(__shfl_sync(ALL_LANES, mixed[HEAD_WIDTH / 2 + 2 * r], 0, 4));
#pragma unroll
        for (int column = 0; column < HEAD_WIDTH; column += 32) {
            uint32_t pairs[4];
#pragma unroll
            for (int j = 0; j < 4; j++) {
                const int i = column / 2 + 4 * j + 2 * r;
                pairs[j] = pack<half>(mixed[i] * scale, mixed[i + 1] * scale);
            }
            transpose_quad(pairs);
            half *to = out + (first + row * WIDTH + threadIdx.x % 4 * 8) + column;
            store_if(row < rows, to, {pairs[0], pairs[1], pairs[2], pairs[3]});
        }
    }
}
