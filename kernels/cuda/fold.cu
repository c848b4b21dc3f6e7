#include "kernels/cuda/fold.cuh"

#include "kernels/cuda/hopper/chain.cuh"
#include "kernels/cuda/upload.cuh"

namespace {

constexpr int THREADS = 256;

// Both matrices have their rows shuffled. It runs once, so the scattered reads do no harm.
__global__ void transpose_kernel(half *out, const half *in) {
    const int row = blockIdx.x, column = blockIdx.y * THREADS + threadIdx.x;
    follow_previous_kernel();
    out[shuffled_row(row) * OUT_WIDTH + column] = in[shuffled_row(column) * OUT_WIDTH + row];
}

} // namespace

device_linear<half> fold_products(const queue &on, buffer &memory, const device_linear<half> &first,
                                  const device_linear<half> &second) {
    constexpr size_t SQUARE = size_t(OUT_WIDTH) * OUT_WIDTH;
    device_linear<half> folded = second, transposed = first;
    half *first_bias;
    float *sums;
    buffer scratch;
    carve(memory, [&](auto take) { take(folded.weight, SQUARE), take(folded.bias, OUT_WIDTH); });
    carve(scratch, [&](auto take) {
        take(transposed.weight, SQUARE), take(transposed.bias, OUT_WIDTH), take(first_bias, padded_rows(1) * OUT_WIDTH),
            take(sums, SQUARE);
    });
    check(cudaMemsetAsync(transposed.bias, 0, OUT_WIDTH * sizeof(float), on.stream));
    launch<transpose_kernel>(on, {.blocks = OUT_WIDTH, .threads = THREADS, .layers = OUT_WIDTH / THREADS},
                             transposed.weight, first.weight);
    narrow(on, first_bias, first.bias, 1);

    product_chain chain(on);
    chain.begin(OUT_WIDTH);
    chain.add(sums, second.weight, transposed, OUT_WIDTH, write_tokens{}), chain.launch();
    narrow(on, folded.weight, sums, OUT_WIDTH);
    chain.add(folded.bias, first_bias, second, 1, write_tokens{}), chain.launch();
    check(cudaStreamSynchronize(on.stream)); // before the scratch goes
    return folded;
}
