// RMSNorm of the residual. One warp a row of x, and one block a cell.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

constexpr int RUNS = WIDTH / (4 * WARP);

template <bool BY_CELL, class Rows> __global__ void rms_norm_kernel(Rows out, const float *x, norm_weights norm) {
    const size_t row = block_from_end() * CELL_PATCHES + threadIdx.x / WARP;
    const auto column = [](int r) { return 4 * (r * WARP + threadIdx.x % WARP); };
    run<4> values[RUNS], gains[RUNS];
#pragma unroll
    for (int r = 0; r < RUNS; r++) gains[r] = run<4>::load(norm.gain + column(r));
    follow_previous_kernel();

    float squares = 0;
#pragma unroll
    for (int r = 0; r < RUNS; r++) {
        values[r] = run<4>::load(x + row * WIDTH + column(r));
        squares = values[r].sum_of_squares(squares);
    }
    const float scale = inverse_rms(lanes_sum<WARP>(squares), WIDTH, norm.epsilon);
    float peak = 0;
#pragma unroll
    for (int r = 0; r < RUNS; r++) {
#pragma unroll
        for (int i = 0; i < 4; i++) values[r][i] = values[r][i] * scale * gains[r][i];
        peak = values[r].peak(peak);
    }
    const auto normed = BY_CELL ? open_row(out, row / CELL_PATCHES, OUT_WIDTH, [&] { return block_peak(peak); })
                                : open_row(out, row, WIDTH, [&] { return lanes_max<WARP>(peak); });
    const int first = BY_CELL ? row % CELL_PATCHES * WIDTH : 0;
#pragma unroll
    for (int r = 0; r < RUNS; r++) normed.store(first + column(r), values[r]);
}

} // namespace

template <class Rows> void rms_norm(const queue &on, Rows out, const float *x, norm_weights norm, int rows) {
    launch<rms_norm_kernel<false, Rows>>(on, {rows / CELL_PATCHES, CELL_PATCHES * WARP}, out, x, norm);
}
template void rms_norm(const queue &, half *, const float *, norm_weights, int);
template void rms_norm(const queue &, split_rows, const float *, norm_weights, int);

template <class Rows> void rms_norm_cells(const queue &on, Rows out, const float *x, norm_weights norm, int cells) {
    launch<rms_norm_kernel<true, Rows>>(on, {cells, CELL_PATCHES * WARP}, out, x, norm);
}
template void rms_norm_cells(const queue &, half *, const float *, norm_weights, int);
template void rms_norm_cells(const queue &, split_rows, const float *, norm_weights, int);
