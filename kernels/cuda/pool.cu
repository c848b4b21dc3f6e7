// The mean of each image's rows. A block takes 32 columns of one image, and adds in an order that only the image fixes.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

constexpr int WARPS = 16;

__global__ void pool_rows_kernel(float *out, const float *values, device_batch batch, int patches_per_row,
                                 int columns) {
    __shared__ double by_warp[WARPS][WARP];
    const device_image image = batch.images[blockIdx.x];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP, column = blockIdx.y * WARP + lane;
    const int first = image.first_row / patches_per_row, rows = image.rows / patches_per_row;
    follow_previous_kernel();

    double sum = 0;
#pragma unroll 4
    for (int row = warp; row < rows; row += WARPS) sum += values[size_t(first + row) * columns + column];
    by_warp[warp][lane] = sum;
    __syncthreads();
    if (warp > 0) return;
    for (int other = 1; other < WARPS; other++) sum += by_warp[other][lane];
    out[size_t(blockIdx.x) * columns + column] = float(sum / rows);
}

} // namespace

void pool_rows(const queue &on, float *out, const float *values, const device_batch &batch, int patches_per_row,
               int columns) {
    launch<pool_rows_kernel>(on, {.blocks = batch.image_count, .threads = WARPS * WARP, .layers = columns / WARP}, out,
                             values, batch, patches_per_row, columns);
}
