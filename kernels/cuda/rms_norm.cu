// RMSNorm of the residual. One warp a row.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

constexpr int RUNS = WIDTH / (4 * WARP);

template <class T> __global__ void rms_norm_kernel(T *out, const float *x, const float *gain) {
    const size_t row = blockIdx.x * CELL_PATCHES + threadIdx.x / WARP;
    const auto column = [](int r) { return 4 * (r * WARP + threadIdx.x % WARP); };
    run<4> values[RUNS], gains[RUNS];
#pragma unroll
    for (int r = 0; r < RUNS; r++) gains[r] = run<4>::load(gain + column(r));
    follow_previous_kernel();

    float squares = 0;
#pragma unroll
    for (int r = 0; r < RUNS; r++) {
        values[r] = run<4>::load(x + row * WIDTH + column(r));
        squares = values[r].sum_of_squares(squares);
    }
    const float scale = inverse_rms(lanes_sum<WARP>(squares), WIDTH);
#pragma unroll
    for (int r = 0; r < RUNS; r++) {
#pragma unroll
        for (int i = 0; i < 4; i++) values[r][i] = values[r][i] * scale * gains[r][i];
        values[r].store(out + row * WIDTH + column(r));
    }
}

} // namespace

template <class T> void rms_norm(const queue &on, T *out, const float *x, const float *gain, int rows) {
    launch<rms_norm_kernel<T>>(on, {rows / CELL_PATCHES, CELL_PATCHES * WARP}, out, x, gain);
}
template void rms_norm(const queue &, half *, const float *, const float *, int);
template void rms_norm(const queue &, float *, const float *, const float *, int);
