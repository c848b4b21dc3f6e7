// Rounds floats to the type of a product's operand.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

template <class T> __global__ void narrow_kernel(T *out, const float *y) {
    const size_t offset = size_t(blockIdx.x) * OUT_WIDTH + 8 * threadIdx.x;
    follow_previous_kernel();
    run<8>::load(y + offset).store(out + offset);
}

} // namespace

template <class T> void narrow(const queue &on, T *out, const float *y, int rows) {
    launch<narrow_kernel<T>>(on, {rows, OUT_WIDTH / 8}, out, y);
}
template void narrow(const queue &, half *, const float *, int);
template void narrow(const queue &, float *, const float *, int);
