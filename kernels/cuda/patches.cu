// Cuts canvases into normalised patches, and notes each patch's place. One block a cell.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

constexpr int THREADS = 160; // 147 of them write 8 values of each patch
static_assert(PATCH_VALUES % 8 == 0 && PATCH_VALUES / 8 <= THREADS);

DEVICE float normalise(uint8_t sample, int channel) {
    constexpr float MEAN[] = PIXEL_MEAN, DEVIATION[] = PIXEL_STD;
    const auto own = [&](const float(&of)[3]) {
        return channel == 0 ? of[0] * 255 : channel == 1 ? of[1] * 255 : of[2] * 255;
    };
    return (sample - own(MEAN)) / own(DEVIATION);
}

template <class Rows>
__global__ void __launch_bounds__(THREADS, 4) cut_patches_kernel(Rows patches, row_place *places, device_batch batch) {
    const int row = blockIdx.x * CELL_PATCHES, thread = threadIdx.x;
    follow_previous_kernel(); // the table may have been copied on this stream just before

    const device_image image = batch.images[batch.image_of(row)];
    const int index = row - image.first_row, cell = index / CELL_PATCHES, cells_across = image.width / CELL;
    const int top = cell / cells_across * 2, left = cell % cells_across * 2; // in patches

    if (thread < CELL_PATCHES) places[row + thread] = {top + thread / 2, left + thread % 2, index + thread, image.rows};
    if (thread >= PATCH_VALUES / 8) return;
    const auto brightest = [] { return normalise(255, 2); };
    run<8> values[CELL_PATCHES];
#pragma unroll
    for (int i = 0; i < 8; i++) {
        const int plane = (8 * thread + i) / (PATCH * PATCH), pixel = (8 * thread + i) % (PATCH * PATCH);
        const size_t y = top * PATCH + pixel / PATCH, x = left * PATCH + pixel % PATCH;
        const uint8_t *sample =
            batch.pixels + (plane % 2 ? image.frames[1] : image.frames[0]) + (y * image.width + x) * 3 + plane / 2;
#pragma unroll
        for (int patch = 0; patch < CELL_PATCHES; patch++)
            values[patch][i] = normalise(sample[(patch / 2 * size_t(image.width) + patch % 2) * PATCH * 3], plane / 2);
    }
#pragma unroll
    for (int patch = 0; patch < CELL_PATCHES; patch++)
        open_row(patches, row + patch, PATCH_VALUES, brightest).store(8 * thread, values[patch]);
}

} // namespace

template <class Rows> void cut_patches(const queue &on, Rows patches, row_place *places, const device_batch &batch) {
    launch<cut_patches_kernel<Rows>>(on, {batch.rows / CELL_PATCHES, THREADS}, patches, places, batch);
}
template void cut_patches(const queue &, half *, row_place *, const device_batch &);
template void cut_patches(const queue &, split_rows, row_place *, const device_batch &);
