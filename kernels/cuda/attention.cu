// Flash attention in 16 bits, for any card.
#include "kernels/cuda/mixing.cuh"
#include "kernels/cuda/softmax.cuh"
#include "kernels/cuda/warp_attention.cuh"

namespace {

constexpr int STEP_KEYS = 16; // short steps leave the registers to the tiles

// A warp's TILES tiles of queries. Each has its own softmax, so their number does not change the bits.
template <int TILES, class Softmax> struct query_tiles {
    using weight_type = Softmax::weight_type;

    fragment q[TILES][HEAD_WIDTH / 16];
    Softmax softmax[TILES];
    mixed_values mixed[TILES] = {};

    DEVICE void step(const key_stage &stage, int line, int valid_keys) {
        float scores[TILES][STEP_KEYS / 2] = {};
        fragment weights[TILES], shared;
#pragma unroll
        for (int column = 0; column < HEAD_WIDTH; column += 16) {
            stage.k.load_keys(shared, line, column);
#pragma unroll
            for (int t = 0; t < TILES; t++) mma_16x16(scores[t], q[t][column / 16], shared);
        }
#pragma unroll
        for (int t = 0; t < TILES; t++) {
            mask_scores(scores[t], valid_keys, Softmax::ABSENT);
            softmax[t].weigh(weights[t], scores[t], mixed[t]);
        }
#pragma unroll
        for (int column = 0; column < HEAD_WIDTH; column += 16) {
            stage.v.load_values(shared, line, column);
#pragma unroll
            for (int t = 0; t < TILES; t++) mma_16x16<weight_type>(mixed[t] + column / 2, weights[t], shared);
        }
        constexpr uint32_t TWOS = TWO << 16 | TWO;
#pragma unroll
        for (int t = 0; t < TILES; t++) mma_16x8<weight_type>(mixed[t] + HEAD_WIDTH / 2, weights[t], TWOS, TWOS);
    }

    DEVICE void attend(half *out, task_reader<1> &reader, key_ring &ring) {
        const attention_task &task = reader.task;
        const int first = first_query_of_warp<TILES>();
#pragma unroll
        for (int t = 0; t < TILES; t++) reader.load_queries(q[t], first + t * TILE_QUERIES, 0);
        reader.for_each_stage(ring, [&](const key_stage &stage, int valid_keys) {
#pragma unroll
            for (int line = 0; line < reader.STAGE_KEYS; line += STEP_KEYS)
                if (line < valid_keys) step(stage, line, valid_keys - line);
        });
        const unsigned corner = (task.first_row + task.first_query) * WIDTH + task.head * HEAD_WIDTH;
#pragma unroll
        for (int t = 0; t < TILES; t++) store_mixed(out, corner, mixed[t], first + t * TILE_QUERIES, task.queries);
    }
};

template <int TILES>
__global__ void __launch_bounds__(ATTENTION_THREADS, 5 - TILES)
    attention_kernel(half *out, half_qkv qkv, const attention_task *tasks) {
    __shared__ key_ring ring;
    task_reader<1> reader = {qkv.values, tasks[blockIdx.x]};
    follow_previous_kernel();

    reader.start(ring);
    if (first_query_of_warp<TILES>() >= reader.task.queries)
        reader.stand_by(ring);
    else if (takes_bounded_softmax(qkv.scores_are_bounded, reader.task.rows))
        query_tiles<TILES, bounded_softmax<NO_CUBIC>>().attend(out, reader, ring);
    else
        query_tiles<TILES, general_softmax<>>().attend(out, reader, ring);
}

} // namespace

void portable_attention(const queue &on, half *out, half_qkv qkv, const device_batch &batch) {
    const launch_shape shape = {batch.task_count, ATTENTION_THREADS};
    if (batch.warp_tiles == 1) launch<attention_kernel<1>>(on, shape, out, qkv, batch.tasks);
    if (batch.warp_tiles == 2) launch<attention_kernel<2>>(on, shape, out, qkv, batch.tasks);
    if (batch.warp_tiles == 3) launch<attention_kernel<3>>(on, shape, out, qkv, batch.tasks);
}
