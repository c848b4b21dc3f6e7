// Cuts canvases into normalised patches, and notes each patch's place. One block a patch.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

constexpr int THREADS = 160; // 147 of them write 8 values each
static_assert(PATCH_VALUES % 8 == 0 && PATCH_VALUES / 8 <= THREADS);

DEVICE float normalise(uint8_t sample, int channel) {
    constexpr float MEAN[] = PIXEL_MEAN, DEVIATION[] = PIXEL_STD;
    const auto own = [&](const float(&of)[3]) {
        return channel == 0 ? of[0] * 255 : channel == 1 ? of[1] * 255 : of[2] * 255;
    };
    return (sample - own(MEAN)) / own(DEVIATION);
}

template <class T>
__global__ void __launch_bounds__(THREADS) cut_patches_kernel(T *patches, row_place *places, device_batch batch) {
    const int row = blockIdx.x, thread = threadIdx.x;
    const device_image image = batch.images[batch.image_of(row)];
    const int index = row - image.first_row, cell = index / CELL_PATCHES, cells_across = image.width / CELL;
    const int patch_y = cell / cells_across * 2 + index / 2 % 2, patch_x = cell % cells_across * 2 + index % 2;
    follow_previous_kernel();

    if (thread < PATCH_VALUES / 8) {
        run<8> values;
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const int plane = (8 * thread + i) / (PATCH * PATCH), pixel = (8 * thread + i) % (PATCH * PATCH);
            const size_t y = patch_y * PATCH + pixel / PATCH, x = patch_x * PATCH + pixel % PATCH;
            const uint8_t *frame = batch.pixels + (plane % 2 ? image.frames[1] : image.frames[0]);
            values[i] = normalise(frame[(y * image.width + x) * 3 + plane / 2], plane / 2);
        }
        values.store(patches + size_t(row) * PATCH_VALUES + 8 * thread);
    }
    if (thread == 0) places[row] = {patch_y, patch_x, index, image.rows};
}

} // namespace

template <class T> void cut_patches(const queue &on, T *patches, row_place *places, const device_batch &batch) {
    launch<cut_patches_kernel<T>>(on, {batch.rows, THREADS}, patches, places, batch);
}
template void cut_patches(const queue &, half *, row_place *, const device_batch &);
template void cut_patches(const queue &, float *, row_place *, const device_batch &);
