// Gives the results their stored form, and finds those that are not finite. One block a row.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

namespace {

template <class T>
__global__ void store_rows_kernel(T *out, bool *finite, const float *values, device_batch batch, output_form form,
                                  int patches_per_row) {
    const size_t offset = 8 * (size_t(blockIdx.x) * blockDim.x + threadIdx.x);
    follow_previous_kernel();

    auto row = run<8>::load(values + offset);
    bool all_finite = true;
    if (form.normalize) {
        const float length = sqrtf(block_sum(row.sum_of_squares()));
        all_finite = isfinite(length);
#pragma unroll
        for (int i = 0; i < 8; i++) row[i] = length == 0 ? row[i] : row[i] / length;
    }
#pragma unroll
    for (int i = 0; i < 8; i++) all_finite &= isfinite(float(T(row[i])));
    row.store(out + offset);
    if (all_finite) return;
    finite[form.pool ? blockIdx.x : batch.image_of(batch.images[0].first_row + blockIdx.x * patches_per_row)] = false;
}

} // namespace

void store_rows(const queue &on, void *out, bool *finite, const float *values, const device_batch &batch,
                const output_form &form, int patches_per_row, int columns) {
    const launch_shape shape = {form.pool ? batch.image_count : batch.rows / patches_per_row, columns / 8};
    const auto store_as = [&]<class T>(T *typed) {
        launch<store_rows_kernel<T>>(on, shape, typed, finite, values, batch, form, patches_per_row);
    };
    if (form.type == TYPE_F32) store_as(static_cast<float *>(out));
    if (form.type == TYPE_F16) store_as(static_cast<half *>(out));
    if (form.type == TYPE_BF16) store_as(static_cast<nv_bfloat16 *>(out));
}
