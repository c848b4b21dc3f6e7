// A subtile is 64 rows of a tile's sums. A thread holds parts of two rows, r = 0 and 1: of every 32 columns c it has a
// run of 8 neighbours (the weights are shuffled so), and three other lanes have the rest. Two such runs make a strip.
#pragma once
#include "kernels/cuda/hopper/wgmma.cuh"

constexpr int STRIP = 64;

template <int STRIPS> struct subtile {
    int first_row, column; // in the whole product
    int product_rows;
    int first_lane; // the lane that prefetched this warp's first row
    char *boxes;    // each 64 rows of 128 bytes, swizzled, or of 64 bytes, plain
    const float *bias, *gain;
    run<8> sums[2][2 * STRIPS];

    DEVICE void take(const float (&from_mma)[STRIPS * STRIP / 2]) {
        each_run([&](run<8> &values, int r, int c) {
#pragma unroll
            for (int i = 0; i < 8; i++) values[i] = from_mma[16 * c + i / 2 * 4 + 2 * r + i % 2];
        });
    }

    template <class Body> DEVICE void each_run(Body body) {
#pragma unroll
        for (int i = 0; i < 4 * STRIPS; i++) body(sums[i % 2][i / 2], i % 2, i / 2);
    }
    template <class Body> DEVICE void each_strip(Body body) {
#pragma unroll
        for (int i = 0; i < 2 * STRIPS; i++) body(sums[i % 2][i / 2 * 2], sums[i % 2][i / 2 * 2 + 1], i % 2, i / 2);
    }

    static DEVICE int lane() { return threadIdx.x % 4; }
    static DEVICE int offset(int c) { return 32 * c + 8 * lane(); }
    static DEVICE int subtile_row(int r) {
        return threadIdx.x % WARPGROUP / WARP * 16 + 8 * r + threadIdx.x % WARP / 4;
    }
    DEVICE int row(int r) const { return first_row + subtile_row(r); }
    DEVICE bool has_row(int r) const { return row(r) < product_rows; }

    template <class T> DEVICE T of_row(T value, int r) const {
        return __shfl_sync(ALL_LANES, value, first_lane + subtile_row(r) % 16);
    }

    // values = values * factor + bias
    DEVICE void add_bias(run<8> &values, int c, float factor) const {
        const auto terms = run<8>::load(bias + offset(c));
#pragma unroll
        for (int i = 0; i < 8; i++) values[i] = fmaf(values[i], factor, terms[i]);
    }
    DEVICE void add_bias(float factor_0, float factor_1) {
        each_run([&](run<8> &values, int r, int c) { add_bias(values, c, r ? factor_1 : factor_0); });
    }

    // 16 bytes of a row in a swizzled box.
    template <class T> DEVICE T *chunk(int r, int box, int index) const {
        return reinterpret_cast<T *>(boxes + (box * MMA_ROWS + subtile_row(r)) * 128 +
                                     (index ^ subtile_row(0) % 8) * 16);
    }

    DEVICE run<8> read_floats(int r, int c) const {
        const auto low = run<4>::load(chunk<float>(r, c, 2 * lane())),
                   high = run<4>::load(chunk<float>(r, c, 2 * lane() + 1));
        return {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]};
    }
    DEVICE void write_floats(int r, int c, const run<8> &values) const {
#pragma unroll
        for (int i = 0; i < 8; i += 4)
            run<4>{values[i], values[i + 1], values[i + 2], values[i + 3]}.store(
                chunk<float>(r, c, 2 * lane() + i / 4));
    }

    DEVICE void write_to_global(half *matrix, int width, int r, int c, const run<8> &values) const {
        store_if(has_row(r), matrix + size_t(row(r)) * width + column + offset(c), values.to_halves());
    }
};
