// Flash attention in float32's precision, on tensor cores. Both sides of both products are split, and the product of
// the two low parts is too small to matter.
#include "kernels/cuda/mixing.cuh"
#include "kernels/cuda/softmax.cuh"
#include "kernels/cuda/warp_attention.cuh"

namespace {

using split_reader = task_reader<2>;
constexpr int STEP_KEYS = split_reader::STAGE_KEYS;
constexpr int HIGH = 0, LOW = 1;

// 16 queries.
struct query_tile {
    static constexpr int TOTAL = HEAD_WIDTH / 2;

    fragment q[2][HEAD_WIDTH / 16];
    general_softmax<11> softmax; // high enough that the low parts lose 2^-36 of the largest weight at most
    mixed_values mixed = {};     // from TOTAL on, this lane's share of the weights' sums

    // Of the present step.
    float scores[STEP_KEYS / 2];
    uint32_t weights[2][STEP_KEYS / 4];

    DEVICE void weigh() {
        float2 pairs[STEP_KEYS / 4];
        softmax.weigh(weights[HIGH], scores, mixed, [&](int i, float2 pair) { pairs[i] = pair; });
        float sum[2];
#pragma unroll
        for (int i = 0; i < STEP_KEYS / 4; i++) {
            const float2 high = __half22float2(reinterpret_cast<const half2 &>(weights[HIGH][i]));
            const float both = pairs[i].x + pairs[i].y;
            weights[LOW][i] = pack<half>(pairs[i].x - high.x, pairs[i].y - high.y);
            sum[i % 2] = i < 2 ? both : sum[i % 2] + both;
        }
        mixed[TOTAL] += sum[0];
        mixed[TOTAL + 2] += sum[1];
    }

    // The result is an average of v, and so keeps v's unit.
    DEVICE void store(const split_rows &out, float v_unit, const attention_task &task, int first) const {
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const int query = first + 8 * r + threadIdx.x % WARP / 4;
            const float scale = 1 / lanes_sum<4>(mixed[TOTAL + 2 * r]);
            if (query >= task.queries) continue;
            const size_t row = task.first_row + task.first_query + query;
            if (task.head == 0 && threadIdx.x % 4 == 0) out.units[row] = v_unit;
            const split_input_row to = {out.chunks + row * 2 * WIDTH, WIDTH, 1};
#pragma unroll
            for (int column = 0; column < HEAD_WIDTH; column += 8) {
                const float *pair = mixed + column / 2 + 2 * r;
                to.store(task.head * HEAD_WIDTH + column + threadIdx.x % 4 * 2,
                         run<2>{pair[0] * scale, pair[1] * scale});
            }
        }
    }
};

// Tensor cores truncate as they add. So in both products the small terms go first, and the sum of a step starts from
// zero and joins the others in float32.

template <int TILES> DEVICE void score(query_tile (&tiles)[TILES], const head_lines &k) {
#pragma unroll
    for (int key = 0; key < STEP_KEYS; key += 16) {
        fragment high[HEAD_WIDTH / 16], low;
#pragma unroll
        for (query_tile &tile : tiles)
#pragma unroll
            for (int i = 0; i < 8; i++) tile.scores[key / 2 + i] = 0;
#pragma unroll
        for (int d = 0; d < HEAD_WIDTH / 16; d++) {
            k.load_keys(high[d], HIGH * STEP_KEYS + key, 16 * d);
            k.load_keys(low, LOW * STEP_KEYS + key, 16 * d);
#pragma unroll
            for (query_tile &tile : tiles) mma_16x16(tile.scores + key / 2, tile.q[LOW][d], high[d]);
#pragma unroll
            for (query_tile &tile : tiles) mma_16x16(tile.scores + key / 2, tile.q[HIGH][d], low);
        }
#pragma unroll
        for (int d = 0; d < HEAD_WIDTH / 16; d++)
#pragma unroll
            for (query_tile &tile : tiles) mma_16x16(tile.scores + key / 2, tile.q[HIGH][d], high[d]);
    }
}

template <int TILES> DEVICE void mix(query_tile (&tiles)[TILES], const head_lines &v) {
#pragma unroll
    for (int column = 0; column < HEAD_WIDTH; column += 16) {
        fragment high[STEP_KEYS / 16], low;
        float sums[TILES][8] = {};
#pragma unroll
        for (int j = 0; j < STEP_KEYS / 16; j++) {
            v.load_values(high[j], HIGH * STEP_KEYS + 16 * j, column);
            v.load_values(low, LOW * STEP_KEYS + 16 * j, column);
#pragma unroll
            for (int t = 0; t < TILES; t++) mma_16x16(sums[t], tiles[t].weights[LOW] + 4 * j, high[j]);
#pragma unroll
            for (int t = 0; t < TILES; t++) mma_16x16(sums[t], tiles[t].weights[HIGH] + 4 * j, low);
        }
#pragma unroll
        for (int j = 0; j < STEP_KEYS / 16; j++)
#pragma unroll
            for (int t = 0; t < TILES; t++) mma_16x16(sums[t], tiles[t].weights[HIGH] + 4 * j, high[j]);
#pragma unroll
        for (int t = 0; t < TILES; t++)
#pragma unroll
            for (int i = 0; i < 8; i++) tiles[t].mixed[column / 2 + i] += sums[t][i];
    }
}

template <int TILES>
__global__ void __launch_bounds__(ATTENTION_THREADS, 2)
    split_attention_kernel(split_rows out, split_qkv qkv, const attention_task *tasks) {
    __shared__ key_ring ring;
    split_reader reader = {qkv.values, tasks[blockIdx.x]};
    const int first = first_query_of_warp<TILES>();
    follow_previous_kernel();

    reader.start(ring);
    if (first >= reader.task.queries) return reader.stand_by(ring);
    query_tile tiles[TILES];
#pragma unroll
    for (int t = 0; t < TILES; t++) {
        reader.load_queries(tiles[t].q[HIGH], first + t * TILE_QUERIES, HIGH);
        reader.load_queries(tiles[t].q[LOW], first + t * TILE_QUERIES, LOW);
    }
    reader.for_each_stage(ring, [&](const key_stage &stage, int valid_keys) {
        score(tiles, stage.k);
#pragma unroll
        for (query_tile &tile : tiles) {
            mask_scores(tile.scores, valid_keys, tile.softmax.ABSENT);
            tile.weigh();
        }
        mix(tiles, stage.v);
    });
#pragma unroll
    for (int t = 0; t < TILES; t++) tiles[t].store(out, qkv.units[PART_V], reader.task, first + t * TILE_QUERIES);
}

} // namespace

void portable_attention(const queue &on, split_rows out, split_qkv qkv, const device_batch &batch) {
    const launch_shape shape = {batch.task_count, ATTENTION_THREADS};
    if (batch.warp_tiles == 1) launch<split_attention_kernel<1>>(on, shape, out, qkv, batch.tasks);
    if (batch.warp_tiles == 2) launch<split_attention_kernel<2>>(on, shape, out, qkv, batch.tasks);
}
