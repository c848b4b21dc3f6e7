// Turns rows of floats into a product's input. One block a row.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

template <class Rows> __global__ void narrow_kernel(Rows out, const float *y) {
    const size_t row = blockIdx.x;
    const int column = 8 * threadIdx.x;
    follow_previous_kernel();
    const auto values = run<8>::load(y + row * OUT_WIDTH + column);
    open_row(out, row, OUT_WIDTH, [&] { return block_peak(values.peak()); }).store(column, values);
}

} // namespace

template <class Rows> void narrow(const queue &on, Rows out, const float *y, int rows) {
    launch<narrow_kernel<Rows>>(on, {rows, OUT_WIDTH / 8}, out, y);
}
template void narrow(const queue &, half *, const float *, int);
template void narrow(const queue &, split_rows, const float *, int);
