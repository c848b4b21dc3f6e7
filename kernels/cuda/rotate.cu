// Turns the sums of the qkv product into attention's input. Four lanes take one head of one row.
#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/rotary.cuh"
#include "kernels/cuda/softmax.cuh"

namespace {

constexpr int ROW_THREADS = 4 * HEADS, ROWS = 2;
static_assert(CELL_PATCHES % ROWS == 0);

struct head_share {
    const int row = block_from_end() * ROWS + threadIdx.x / ROW_THREADS;
    const int head = threadIdx.x / 4 % HEADS, pair = threadIdx.x % 4 * 8;
    run<8> values[3][2] = {}; // by part: from the low half of the head, and from the high

    DEVICE int column(int part, int side) const { return qkv_column(head, part) + side * HEAD_WIDTH / 2 + pair; }

    template <class Sums> DEVICE void load(const Sums &sums, int part) {
        values[part][0] = sums.load(row, column(part, 0));
        values[part][1] = sums.load(row, column(part, 1));
    }

    DEVICE void rotate(const rotation &turn, norm_weights norm) {
        turn.norm_and_rotate(values[PART_Q][0], values[PART_Q][1], norm.gain + pair, norm.epsilon);
        turn.norm_and_rotate(values[PART_K][0], values[PART_K][1], norm.gain + HEAD_WIDTH + pair, norm.epsilon);
    }
};

// In place, so v is left alone unless it must become BF16.
__global__ void rotate_halves_kernel(half_qkv qkv, norm_weights norm, const row_place *places) {
    head_share own;
    const half_sums sums = {qkv.values, QKV_WIDTH};
    follow_previous_kernel();

    const row_place place = places[own.row];
    const int dither = v_dither(qkv.scores_are_bounded, place);
    own.load(sums, PART_Q);
    own.load(sums, PART_K);
    if (dither >= 0) own.load(sums, PART_V);
    own.rotate(rotation::of<false>(place.y, place.x), norm);
#pragma unroll
    for (int side = 0; side < 2; side++) {
        half *row = qkv.values + size_t(own.row) * QKV_WIDTH;
        own.values[PART_Q][side].store(row + own.column(PART_Q, side));
        own.values[PART_K][side].store(row + own.column(PART_K, side));
        store_if(dither >= 0, row + own.column(PART_V, side), narrow_v(own.values[PART_V][side], dither));
    }
}

__global__ void rotate_parts_kernel(split_qkv qkv, split_sums sums, norm_weights norm, const row_place *places) {
    head_share own;
    follow_previous_kernel();

    const row_place place = places[own.row];
#pragma unroll
    for (int part = 0; part < 3; part++) own.load(sums, part);
    own.rotate(rotation::of<true>(place.y, place.x), norm);
#pragma unroll
    for (int part = 0; part < 3; part++)
#pragma unroll
        for (int side = 0; side < 2; side++) {
            const parts<8> of(own.values[part][side], qkv.units[part]);
            half *to = qkv.values + size_t(own.row) * 2 * QKV_WIDTH + own.column(part, side);
            of.high.store(to);
            of.low.store(to + QKV_WIDTH);
        }
}

} // namespace

void rotate_qkv(const queue &on, half_qkv qkv, norm_weights norm, const row_place *places, int rows) {
    launch<rotate_halves_kernel>(on, {rows / ROWS, ROWS * ROW_THREADS}, qkv, norm, places);
}

void rotate_qkv(const queue &on, split_qkv qkv, split_sums sums, norm_weights norm, const row_place *places, int rows) {
    launch<rotate_parts_kernel>(on, {rows / ROWS, ROWS * ROW_THREADS}, qkv, sums, norm, places);
}
