// Norms and rotates q and k, and narrows v. One block a row, four lanes a head.
#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/rotary.cuh"

namespace {

template <class T>
__global__ void rotate_qkv_kernel(T *qkv, const float *sums, const float *gain, const row_place *places) {
    const int pair = threadIdx.x % 4 * 8, part = threadIdx.x / (4 * HEADS);
    const int column = qkv_column(threadIdx.x / 4 % HEADS, part) + pair;
    const size_t offset = size_t(blockIdx.x) * QKV_WIDTH + column;
    follow_previous_kernel();

    auto low = run<8>::load(sums + offset), high = run<8>::load(sums + offset + HEAD_WIDTH / 2);
    if (part != PART_V) {
        const row_place place = places[blockIdx.x];
        const float *own_gain = gain + part * HEAD_WIDTH + pair, scale = head_inverse_rms(low, high);
        low *= run<8>::load(own_gain), high *= run<8>::load(own_gain + HEAD_WIDTH / 2);
        rotation::of<std::is_same_v<T, float>>(place.y, place.x).apply(low, high, scale);
    }
    low.store(qkv + offset), high.store(qkv + offset + HEAD_WIDTH / 2);
}

} // namespace

template <class T>
void rotate_qkv(const queue &on, T *qkv, const float *sums, const float *gain, const row_place *places, int rows) {
    launch<rotate_qkv_kernel<T>>(on, {rows, 3 * HEADS * 4}, qkv, sums, gain, places);
}
template void rotate_qkv(const queue &, half *, const float *, const float *, const row_place *, int);
template void rotate_qkv(const queue &, float *, const float *, const float *, const row_place *, int);
