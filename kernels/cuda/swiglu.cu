// The clamped SwiGLU. Eight outputs a thread.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

constexpr int THREADS = 256;
static_assert(HIDDEN % (8 * THREADS) == 0 && MERGER_HIDDEN % (8 * THREADS) == 0);

template <class T> __global__ void swiglu_kernel(T *out, const T *sums, const float *bias, int width) {
    const size_t row = blockIdx.x;
    const int column = 8 * (blockIdx.y * THREADS + threadIdx.x), source = gate_column(column);
    const auto gate_bias = run<8>::load(bias + source), up_bias = run<8>::load(bias + source + GATE_GROUP);
    follow_previous_kernel();

    const T *pair = sums + row * 2 * width + source;
    auto gate = run<8>::load(pair), up = run<8>::load(pair + GATE_GROUP);
#pragma unroll
    for (int i = 0; i < 8; i++) gate[i] = clamped_swiglu(gate[i] + gate_bias[i], up[i] + up_bias[i]);
    gate.store(out + row * width + column);
}

} // namespace

template <class T> void swiglu(const queue &on, T *out, const T *sums, const float *bias, int rows, int width) {
    launch<swiglu_kernel<T>>(on, {.blocks = rows, .threads = THREADS, .layers = width / (8 * THREADS)}, out, sums, bias,
                             width);
}
template void swiglu(const queue &, half *, const half *, const float *, int, int);
template void swiglu(const queue &, float *, const float *, const float *, int, int);
