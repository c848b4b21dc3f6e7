// Flash attention with wgmma. A block stays on its multiprocessor and works through a list of tasks. One thread streams
// queries, keys and values through TMA; each other warpgroup takes 64 queries.
//
// With heads of 64, what is spent on each score can take longer than the products, so it is kept to the least: see
// softmax.cuh. Even the weights' sum comes out of the product with v, which has a column of twos appended.
#include "kernels/cuda/hopper/attention.cuh"

#include "kernels/cuda/hopper/require.cuh"
#include "kernels/cuda/hopper/tensor_maps.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"
#include "kernels/cuda/mixing.cuh"
#include "kernels/cuda/softmax.cuh"

namespace {

constexpr int TURN = 1;       // named barriers, one for each warpgroup
constexpr int EARLY_DONE = 5; // and one after those

static_assert(HEAD_WIDTH == TILE_DEPTH && GROUP_QUERIES == MMA_ROWS);

template <class Shape> struct shared_memory {
    static constexpr int GROUPS = Shape::GROUPS, STEP_KEYS = Shape::STEP_KEYS;
    static constexpr int QUERY_STAGES = 2, QUERY_BYTES = QUERY_STAGES * GROUPS * sizeof(tile<GROUP_QUERIES>);
    static constexpr int KEY_STAGES = (ATTENTION_BUFFER_BYTES - QUERY_BYTES) / (2 * sizeof(tile<STEP_KEYS>));

    tile<GROUP_QUERIES> q[QUERY_STAGES][GROUPS];
    tile<STEP_KEYS> k[KEY_STAGES], v[KEY_STAGES];
    tile<MMA_DEPTH> twos; // after v, since an operand can only continue at a higher address
    attention_task tasks[QUERY_STAGES];
    ring<QUERY_STAGES> queries;
    ring<KEY_STAGES> keys;
};

// A task travels with its queries. The last of a list has none.
template <class Shape>
DEVICE void produce(shared_memory<Shape> &shared, const CUtensorMap &query_map, const CUtensorMap &key_map,
                    const attention_task *tasks, int lists) {
    constexpr int STEP_KEYS = Shape::STEP_KEYS;
    cursor<shared_memory<Shape>::QUERY_STAGES> query_at;
    cursor<shared_memory<Shape>::KEY_STAGES> key_at;
    attention_task next = tasks[blockIdx.x];
    for (int index = blockIdx.x;; query_at.advance()) {
        const attention_task task = next;
        const int groups = ceil_div(task.queries, GROUP_QUERIES);
        barrier &queries_full = shared.queries.full[query_at.stage];
        shared.queries.await_empty(query_at);
        shared.tasks[query_at.stage] = task;
        queries_full.arrive_expecting(groups * sizeof(tile<GROUP_QUERIES>));
        await_previous_kernel(); // any earlier, and the compiler puts the first task's load after it
        if (!groups && --lists == 0) return;
        index += gridDim.x;
        next = tasks[index];
#pragma unroll 1
        for (int query = 0; query < task.queries; query += GROUP_QUERIES)
            load_ragged(shared.q[query_at.stage][query / GROUP_QUERIES], query_map,
                        task.first_row + task.first_query + query, min(GROUP_QUERIES, task.queries - query),
                        qkv_column(task.head, PART_Q), queries_full);
#pragma unroll 1
        for (int key = 0; key < task.rows; key += STEP_KEYS) {
            const int row = task.first_row + key, valid = min(STEP_KEYS, task.rows - key);
            barrier &full = shared.keys.full[key_at.stage];
            shared.keys.await_empty(key_at);
            full.arrive_expecting(2 * sizeof(tile<STEP_KEYS>));
            load_ragged(shared.k[key_at.stage], key_map, row, valid, qkv_column(task.head, PART_K), full);
            load_ragged(shared.v[key_at.stage], key_map, row, valid, qkv_column(task.head, PART_V), full);
            key_at.advance();
        }
    }
}

template <class Shape> struct consumer {
    static constexpr int GROUPS = Shape::GROUPS, STEP_KEYS = Shape::STEP_KEYS;

    shared_memory<Shape> &shared;
    half *const out;
    const bool scores_are_bounded;
    const int group;
    cursor<shared_memory<Shape>::QUERY_STAGES> query_at = {};
    cursor<shared_memory<Shape>::KEY_STAGES> key_at = {};

    // This warpgroup's part of the present task.
    int keys = 0, queries = 0;
    unsigned destination = 0;

    using step_scores = float[STEP_KEYS / 2];
    using step_weights = uint32_t[STEP_KEYS / 4];

    // The warpgroups issue their products in rotation, which staggers their exponentials.
    DEVICE void take_turn() const { named_barrier_sync(TURN + group, 2 * WARPGROUP); }
    DEVICE void pass_turn() const { named_barrier_arrive(TURN + (group + 1) % GROUPS, 2 * WARPGROUP); }

    DEVICE void issue_scores(step_scores &scores) const {
        const operand q(&shared.q[query_at.stage][group]), k(&shared.k[key_at.stage]);
        mma_fence();
#pragma unroll
        for (int d = 0; d < HEAD_WIDTH * sizeof(half); d += MMA_DEPTH * sizeof(half)) mma(scores, q + d, k + d, d > 0);
        mma_commit();
    }

    template <class T>
    DEVICE void issue_mix(mixed_values &mixed, const step_weights &weights, int stage, bool has_turn) const {
        const operand v = operand(&shared.v[stage]).continued_at(operand(&shared.twos));
        fence_registers(mixed);
        mma_fence();
#pragma unroll
        for (int i = 0; i < STEP_KEYS / MMA_DEPTH; i++) {
            if (has_turn && i == STEP_KEYS / MMA_DEPTH / 2) pass_turn(); // early, as the next one takes a while to wake
            mma_from_registers<T>(mixed, weights + 4 * i, v.first_columns_moved(i * sizeof(tile<MMA_DEPTH>)));
        }
        mma_commit();
    }

    DEVICE void store(const mixed_values &mixed, unsigned first, int rows) const {
        store_mixed(out, first, mixed, threadIdx.x % WARPGROUP / WARP * 16, rows);
    }

    DEVICE void await_task() {
        shared.queries.await_full(query_at);
        const attention_task task = shared.tasks[query_at.stage];
        keys = task.rows;
        queries = task.queries - group * GROUP_QUERIES;
        destination = (task.first_row + task.first_query + group * GROUP_QUERIES) * WIDTH + task.head * HEAD_WIDTH;
    }

    DEVICE void next_task() {
        shared.queries.empty[query_at.stage].arrive(); // by every thread, since each has read the task
        query_at.advance();
        await_task();
    }

    // Takes tasks for as long as they need this softmax. Each step issues its scores together with the mixing of the
    // step before, even across tasks: short images would otherwise be all start and end.
    template <class Softmax> DEVICE void attend() {
        using T = Softmax::weight_type;
        Softmax softmax;
        step_scores scores;
        step_weights weights;
        mixed_values mixed = {};

        const auto step = [&](int valid_keys, bool first_of_task) {
            const int previous = key_at.stage;
            key_at.advance();
            shared.keys.await_full(key_at);
            take_turn();
            issue_scores(scores);
            issue_mix<T>(mixed, weights, previous, true);
            mma_await<1>();
            fence_registers(scores);
            mask_scores(scores, valid_keys, Softmax::ABSENT);
            mma_await<0>();
            fence_registers(mixed);
            shared.keys.release(previous);
            if (first_of_task)
                softmax.weigh_first(weights, scores);
            else
                softmax.weigh(weights, scores, mixed);
        };

        shared.keys.await_full(key_at);
        take_turn();
        issue_scores(scores);
        pass_turn();
        mma_await<0>();
        fence_registers(scores);
        mask_scores(scores, keys, Softmax::ABSENT);
        softmax.weigh_first(weights, scores);
        for (;;) {
#pragma unroll 1
            for (int left = keys - STEP_KEYS; left > 0; left -= STEP_KEYS) step(left, false);
            const unsigned first = destination;
            const int rows = queries;
            next_task();
            if (queries <= 0 || takes_bounded_softmax(scores_are_bounded, keys) != Softmax::BOUNDED) {
                issue_mix<T>(mixed, weights, key_at.stage, false);
                mma_await<0>();
                fence_registers(mixed);
                shared.keys.release(key_at.stage);
                key_at.advance();
                return store(mixed, first, rows);
            }
            step(keys, true);
            store(mixed, first, rows);
#pragma unroll
            for (float &sum : mixed) sum = 0;
        }
    }

    // A warpgroup without queries keeps the buffers and the turns moving.
    DEVICE void stand_by() {
        for (int key = 0; key < keys; key += STEP_KEYS) {
            shared.keys.await_full(key_at);
            take_turn();
            pass_turn();
            shared.keys.release(key_at.stage);
            key_at.advance();
        }
        next_task();
    }

    DEVICE void run(int lists) {
        if (group == GROUPS - 1) pass_turn();
        for (await_task();; next_task()) {
            while (keys > 0) {
                if (queries <= 0)
                    stand_by();
                else if (takes_bounded_softmax(scores_are_bounded, keys))
                    attend<bounded_softmax<HOPPER_CUBIC_EVERY>>();
                else
                    attend<general_softmax<>>();
            }
            if (--lists == 0) break;
            named_barrier_arrive(EARLY_DONE, GROUPS * WARPGROUP + WARP);
        }
        if (group == 0) take_turn(); // the last one passed
    }
};

template <class Shape>
__global__ void __launch_bounds__((Shape::GROUPS + 1) * WARPGROUP, 1)
    attention_kernel(half *out, const __grid_constant__ CUtensorMap query_map,
                     const __grid_constant__ CUtensorMap key_map, const attention_task *__restrict__ tasks,
                     bool scores_are_bounded, int *early_blocks) {
    extern __shared__ __align__(1024) char shared_bytes[];
    auto &shared = *reinterpret_cast<shared_memory<Shape> *>(shared_bytes);
    constexpr int GROUPS = Shape::GROUPS;
    static_assert(sizeof shared <= MOST_SHARED_BYTES && TURN + GROUPS <= EARLY_DONE);
    static_assert(registers_suffice(ATTENTION_PRODUCER_REGISTERS, GROUPS, Shape::REGISTERS));
    const int warp = warp_index(), lists = early_blocks ? 2 : 1;
    let_next_kernel_start();
    if (warp == 0 && elect_one()) {
        prefetch_map(query_map);
        prefetch_map(key_map);
    }
    if (warp == 1 && elect_one()) {
        shared.queries.init(GROUPS * WARPGROUP);
        shared.keys.init(GROUPS * WARPGROUP / WARP);
    }
    // Every run of 8 starts with a two, wherever the swizzle looks for the first.
    if (threadIdx.x < sizeof shared.twos / sizeof TWO)
        reinterpret_cast<uint32_t *>(&shared.twos)[threadIdx.x] = threadIdx.x % 4 ? 0 : TWO;
    static_assert((GROUPS + 1) * WARPGROUP >= sizeof shared.twos / sizeof TWO);
    publish_shared();
    __syncthreads();

    if (warp < WARPGROUP / WARP) {
        give_registers<ATTENTION_PRODUCER_REGISTERS>();
        if (warp == 0 && elect_one()) produce(shared, query_map, key_map, tasks, lists);
        if (warp == 1 && early_blocks) { // spares the consumers the wait for their stores
            named_barrier_sync(EARLY_DONE, GROUPS * WARPGROUP + WARP);
            if (elect_one()) raise_counts(early_blocks, 1, 1);
        }
    } else {
        take_registers<Shape::REGISTERS>();
        consumer<Shape>{shared, out, scores_are_bounded, warp / 4 - 1}.run(lists);
    }
}

} // namespace

attention_overlap hopper_attention(const queue &on, half *out, const half *qkv, const device_batch &batch,
                                   bool scores_are_bounded, int *early_blocks) {
    const bool has_long = batch.long_tasks > 0, has_short = batch.task_count > batch.long_tasks;
    require(batch.late_rows == 0 || has_long != has_short, "two launches of attention would share one count");
    const auto launch_as = [&]<class Shape>(Shape, const attention_task *tasks) {
        launch<attention_kernel<Shape>>(
            on, {on.multiprocessors, (Shape::GROUPS + 1) * WARPGROUP, sizeof(shared_memory<Shape>)}, out,
            ragged_map(qkv, batch.rows, QKV_WIDTH, GROUP_QUERIES),
            ragged_map(qkv, batch.rows, QKV_WIDTH, Shape::STEP_KEYS), tasks, scores_are_bounded,
            batch.late_rows ? early_blocks : nullptr);
    };
    if (has_long) launch_as(long_image_shape{}, batch.tasks);
    if (has_short) launch_as(short_image_shape{}, batch.tasks + batch.long_tasks);
    return {batch.rows, batch.late_rows, on.multiprocessors};
}
