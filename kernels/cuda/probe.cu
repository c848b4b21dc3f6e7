#include "kernels/cuda/probe.cuh"

#include "kernels/cuda/device.cuh"
#include "kernels/cuda/streams.cuh"

#include <vector>

namespace {

constexpr int SIDE = 512, THREADS = 256; // the probe has SIDE rows and SIDE outputs

// From -1 to 1, by MurmurHash3's finaliser.
template <class T> __global__ void noise_kernel(T *out, uint32_t seed) {
    const uint32_t index = blockIdx.x * THREADS + threadIdx.x;
    uint32_t bits = index + seed * 0x9e3779b9u;
    bits = (bits ^ bits >> 16) * 0x85ebca6bu;
    bits = (bits ^ bits >> 13) * 0xc2b2ae35u;
    follow_previous_kernel();
    out[index] = T(int(bits ^ bits >> 16) * 0x1p-31f);
}

__global__ void compare_kernel(int *differ, const uint32_t *first, const uint32_t *second) {
    const int index = blockIdx.x * THREADS + threadIdx.x;
    follow_previous_kernel();
    if (first[index] != second[index]) *differ = 1;
}

// One block a row of the square.
__global__ void true_sums_kernel(double *sums, const half *in, const half *weight, int terms) {
    follow_previous_kernel();
    double sum = 0;
    for (int i = 0; i < terms; i++) sum += float(in[blockIdx.x * terms + i]) * float(weight[threadIdx.x * terms + i]);
    sums[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

template <class T> std::vector<T> download(const queue &on, const T *values, int count) {
    std::vector<T> copy(count);
    copy_and_wait(on.stream, copy.data(), values, count);
    return copy;
}

} // namespace

bool give_same_bits(const queue &on, buffer &scratch, product_kind kind, const product_runner &first,
                    const product_runner &second) {
    const int operand_count = SIDE * kind.inputs;
    half *operands;
    float *bias, *sums[2];
    int *differ;
    carve(scratch, [&](auto take) {
        take(operands, 2 * operand_count);
        take(bias, SIDE);
        take(sums[0], SIDE * SIDE);
        take(sums[1], SIDE * SIDE);
        take(differ, 1);
    });
    check(cudaMemsetAsync(differ, 0, sizeof *differ, on.stream));
    launch<noise_kernel<half>>(on, {2 * operand_count / THREADS, THREADS}, operands, 1);
    launch<noise_kernel<float>>(on, {SIDE / THREADS, THREADS}, bias, 2);
    for (float *start : sums) launch<noise_kernel<float>>(on, {SIDE * SIDE / THREADS, THREADS}, start, 3);

    kind.outputs = SIDE;
    const matrix_view in = {operands, kind.inputs}, weight = {operands + operand_count, kind.inputs};
    const void *typed_bias = kind.rounded ? static_cast<void *>(operands) : bias;
    first({kind, SIDE, sums[0], in, weight, typed_bias});
    second({kind, SIDE, sums[1], in, weight, typed_bias});
    launch<compare_kernel>(on, {SIDE * SIDE / THREADS, THREADS}, differ, reinterpret_cast<uint32_t *>(sums[0]),
                           reinterpret_cast<uint32_t *>(sums[1]));
    return download(on, differ, 1)[0] == 0;
}

float measure_shortfall(const queue &on, int terms, const product_runner &multiply) {
    constexpr int ROWS = 128; // and as many outputs: enough for a hundredth of the shortfall
    half *operands;
    float *sums;
    double *true_sums;
    buffer scratch;
    carve(scratch, [&](auto take) {
        take(operands, 2 * ROWS * terms);
        take(sums, ROWS * ROWS);
        take(true_sums, ROWS * ROWS);
    });
    const half *in = operands, *weight = operands + ROWS * terms;
    launch<noise_kernel<half>>(on, {2 * ROWS * terms / THREADS, THREADS}, operands, 1);
    launch<true_sums_kernel>(on, {ROWS, ROWS}, true_sums, in, weight, terms);
    multiply({{ROWS, terms}, ROWS, sums, {in, terms}, {weight, terms}});

    const std::vector<float> found = download(on, sums, ROWS * ROWS);
    const std::vector<double> expected = download(on, true_sums, ROWS * ROWS);
    double missing = 0, squares = 0; // for the least-squares slope
    for (int i = 0; i < ROWS * ROWS; i++) {
        missing += (expected[i] - found[i]) * expected[i];
        squares += expected[i] * expected[i];
    }
    return float(missing / squares);
}
