#include "kernels/cuda/fold.cuh"

#include "kernels/cuda/launchers.cuh"

namespace {

constexpr int THREADS = 256;

// It runs once, so the scattered reads do no harm.
__global__ void transpose_kernel(half *out, const half *in, row_layout layout) {
    const int row = blockIdx.x, column = blockIdx.y * THREADS + threadIdx.x;
    follow_previous_kernel();
    out[row_for_column(layout, row) * OUT_WIDTH + column] = in[row_for_column(layout, column) * OUT_WIDTH + row];
}

} // namespace

device_linear<half> fold_merger(const queue &on, buffer &memory, const device_weights<half> &weights,
                                const multiplier &multiply) {
    constexpr size_t SQUARE = size_t(OUT_WIDTH) * OUT_WIDTH;
    const device_linear<half> &first = weights.downsample, &second = weights.merger_projection;
    device_linear<half> folded = second, transposed = first;
    float *sums;
    buffer scratch;
    carve(memory, [&](auto take) {
        take(folded.weight, SQUARE);
        take(folded.bias, OUT_WIDTH);
    });
    carve(scratch, [&](auto take) {
        take(transposed.weight, SQUARE);
        take(transposed.bias, OUT_WIDTH);
        take(sums, SQUARE);
    });
    check(cudaMemsetAsync(transposed.bias, 0, OUT_WIDTH * sizeof(float), on.stream));
    launch<transpose_kernel>(on, {.blocks = OUT_WIDTH, .threads = THREADS, .layers = OUT_WIDTH / THREADS},
                             transposed.weight, first.weight, weights.layout);
    multiply(sums, second.weight, transposed, OUT_WIDTH);
    narrow(on, folded.weight, sums, OUT_WIDTH);

    half *first_bias = transposed.weight; // which has done its work
    narrow(on, first_bias, first.bias, 1);
    multiply(folded.bias, first_bias, second, 1);
    check(cudaStreamSynchronize(on.stream)); // before the scratch goes
    return folded;
}
