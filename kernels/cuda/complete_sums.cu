// Gives the sums of a split product their units and bias. One block a row.
#include "kernels/cuda/launchers.cuh"

namespace {

__global__ void complete_sums_kernel(float *out, split_sums sums, bool add) {
    const size_t row = blockIdx.x;
    const int column = 8 * threadIdx.x;
    float *to = out + row * sums.width + column;
    follow_previous_kernel();

    run<8> values = sums.load(row, column);
    if (add) values += run<8>::load(to);
    values.store(to);
}

} // namespace

void complete_sums(const queue &on, float *out, split_sums sums, int rows, bool add) {
    launch<complete_sums_kernel>(on, {rows, sums.width / 8}, out, sums, add);
}
