// The merger's LayerNorm and GELU. One block a row.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

template <class Rows>
__global__ void layer_norm_gelu_kernel(Rows out, const float *y, const float *gain, const float *bias) {
    const int column = 8 * threadIdx.x;
    const size_t offset = size_t(blockIdx.x) * OUT_WIDTH + column;
    const auto gains = run<8>::load(gain + column), biases = run<8>::load(bias + column);
    follow_previous_kernel();

    auto values = run<8>::load(y + offset);
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; i++) sum += values[i];
    const float mean = block_sum(sum) / OUT_WIDTH;
#pragma unroll
    for (int i = 0; i < 8; i++) values[i] -= mean;
    const float scale = inverse_rms(block_sum(values.sum_of_squares()), OUT_WIDTH, NORM_EPSILON);
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const float normed = fmaf(values[i] * scale, gains[i], biases[i]);
        values[i] = 0.5f * normed * (1 + erff(normed * float(M_SQRT1_2)));
    }
    open_row(out, blockIdx.x, OUT_WIDTH, [&] { return block_peak(values.peak()); }).store(column, values);
}

} // namespace

template <class Rows>
void layer_norm_gelu(const queue &on, Rows out, const float *y, const float *gain, const float *bias, int rows) {
    launch<layer_norm_gelu_kernel<Rows>>(on, {rows, OUT_WIDTH / 8}, out, y, gain, bias);
}
template void layer_norm_gelu(const queue &, half *, const float *, const float *, const float *, int);
template void layer_norm_gelu(const queue &, split_rows, const float *, const float *, const float *, int);
