// What the two portable attention kernels share: mma.sync, and a block's walk through its image's keys.
// A block takes one task. Its warps keep their queries in registers, in tiles of 16, and share the keys and values.
#pragma once
#include "kernels/cuda/launchers.cuh"

constexpr int ATTENTION_WARPS = 4, ATTENTION_THREADS = ATTENTION_WARPS * WARP, TILE_QUERIES = 16;
template <class T> constexpr int MOST_TILES = IS_SPLIT<T> ? 2 : 3; // that a warp has registers for
constexpr int task_queries(int warp_tiles) { return ATTENTION_WARPS * warp_tiles * TILE_QUERIES; }

template <int TILES> DEVICE int first_query_of_warp() { return threadIdx.x / WARP * TILES * TILE_QUERIES; }

// The left operand of mma.sync, 16 x 16. Registers 0 and 2 are of row lane / 4, and 1 and 3 of the row 8 below.
using fragment = uint32_t[4];

// sums [16 x 8] += a [16 x 16] b [16 x 8]. sums[i] is row lane / 4 + 8 (i / 2), column 2 (lane % 4) + i % 2.
template <class T> DEVICE void mma_16x8(float *sums, const uint32_t *a, uint32_t b_top, uint32_t b_bottom) {
#define MMA_16X8(TYPE)                                                                                                 \
    asm("mma.sync.aligned.m16n8k16.row.col.f32." TYPE "." TYPE ".f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "          \
        "{%0,%1,%2,%3};"                                                                                               \
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])                                                   \
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_top), "r"(b_bottom))
    if constexpr (std::is_same_v<T, half>)
        MMA_16X8("f16");
    else
        MMA_16X8("bf16");
#undef MMA_16X8
}

// The same for 16 columns, into 8 sums.
template <class T = half> DEVICE void mma_16x16(float *sums, const uint32_t *a, const fragment &b) {
    mma_16x8<T>(sums, a, b[0], b[1]);
    mma_16x8<T>(sums + 4, a, b[2], b[3]);
}

// 64 lines of one head's k or v. The 16-byte runs of a line are swizzled, to spread a column over the banks.
struct head_lines {
    static constexpr int LINES = 64, RUNS = HEAD_WIDTH / 8;
    uint4 runs[LINES][RUNS];

    DEVICE const uint4 &at(int line, int run) const { return runs[line][run ^ line % RUNS]; }
    DEVICE uint4 &at(int line, int run) { return runs[line][run ^ line % RUNS]; }

    // As the right operand of q k^T: 16 keys from `line`, and 16 values of each from `column`.
    DEVICE void load_keys(fragment &out, int line, int column) const {
        const unsigned lane = threadIdx.x % WARP;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(&at(lane / 16 * 8 + lane % 8, column / 8 + lane / 8 % 2) + line * RUNS))
                     : "memory");
    }

    // The same, as the right operand of weights v.
    DEVICE void load_values(fragment &out, int line, int column) const {
        const unsigned lane = threadIdx.x % WARP;
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(&at(lane % 16, column / 8 + lane / 16) + line * RUNS))
                     : "memory");
    }
};

struct key_stage {
    head_lines k, v;
};

// 48 KB: two blocks fit on a multiprocessor of any card.
constexpr int KEY_STAGES = 3;
using key_ring = key_stage[KEY_STAGES];

// One task's view of qkv, whose rows have PARTS parts. A stage holds its keys part after part.
// Rows past the image's end are read as zeros, so that a neighbour's values never enter.
template <int PARTS> struct task_reader {
    static constexpr int STAGE_KEYS = head_lines::LINES / PARTS, PITCH = PARTS * QKV_WIDTH;
    const half *const qkv;
    const attention_task &task; // read again when needed, as the loop over the keys has no registers to spare
    const half *next_run = in_row(threadIdx.x / head_lines::RUNS) + threadIdx.x % head_lines::RUNS * 8;

    // Where the task's head starts in a row of its image.
    DEVICE const half *in_row(int row) const {
        return qkv + size_t(task.first_row + row) * PITCH + qkv_column(task.head, PART_Q);
    }

    // The tile that starts at the task's query `first`.
    DEVICE void load_queries(fragment (&out)[HEAD_WIDTH / 16], int first, int part) const {
        const int own_row = threadIdx.x % WARP / 4, rows_left = task.queries - first;
#pragma unroll
        for (int r = 0; r < 2; r++) {
            const half *from = in_row(task.first_query + first + 8 * r + own_row) + part * QKV_WIDTH;
            const uint32_t *pairs = reinterpret_cast<const uint32_t *>(from) + threadIdx.x % 4;
#pragma unroll
            for (int i = 0; i < HEAD_WIDTH / 8; i++)
                out[i / 2][i % 2 * 2 + r] = own_row < rows_left - 8 * r ? pairs[4 * i] : 0;
        }
    }

    // Every instruction here takes time from the products, so whole stages are spared the checks.
    template <bool WHOLE> DEVICE void copy_stage(key_stage &stage, int valid_keys) const {
        const int own_line = threadIdx.x / head_lines::RUNS, run = threadIdx.x % head_lines::RUNS;
#pragma unroll
        for (int line = 0; line < head_lines::LINES; line += ATTENTION_THREADS / head_lines::RUNS) {
            const bool valid = WHOLE || line % STAGE_KEYS + own_line < valid_keys;
            const half *from = valid ? next_run + line % STAGE_KEYS * PITCH + line / STAGE_KEYS * QKV_WIDTH : qkv;
            const int below = line * head_lines::RUNS;
            copy_async(&stage.k.at(own_line, run) + below, from + qkv_column(0, PART_K), valid);
            copy_async(&stage.v.at(own_line, run) + below, from + qkv_column(0, PART_V), valid);
        }
    }

    DEVICE void fetch_next(key_stage &stage, int keys_left) {
        if (keys_left >= STAGE_KEYS)
            copy_stage<true>(stage, STAGE_KEYS);
        else if (keys_left > 0)
            copy_stage<false>(stage, keys_left);
        commit_copies();
        next_run += STAGE_KEYS * PITCH;
    }

    DEVICE void start(key_ring &ring) {
#pragma unroll
        for (int i = 0; i < KEY_STAGES - 1; i++) fetch_next(ring[i], task.rows - i * STAGE_KEYS);
    }

    // After `start`. Calls take(stage, valid_keys) for each stage in turn. In all but the last call `valid_keys` is a
    // constant, so that masks cost nothing there.
    template <class Take> DEVICE void for_each_stage(key_ring &ring, Take take) {
        int keys_left = task.rows, stage = 0;
        const auto await_stage = [] {
            await_copies<KEY_STAGES - 2>();
            asm volatile("barrier.sync 0;" ::: "memory"); // unlike __syncthreads, it may be met from two loops
        };
#pragma unroll 1
        for (; keys_left >= STAGE_KEYS; keys_left -= STAGE_KEYS) {
            await_stage();
            fetch_next(ring[stage == 0 ? KEY_STAGES - 1 : stage - 1], keys_left - (KEY_STAGES - 1) * STAGE_KEYS);
            take(ring[stage], STAGE_KEYS);
            stage = stage + 1 == KEY_STAGES ? 0 : stage + 1;
        }
        if (keys_left == 0) return;
        await_stage();
        take(ring[stage], keys_left);
    }

    // For a warp without queries, which only helps to fetch.
    DEVICE void stand_by(key_ring &ring) {
        for_each_stage(ring, [](const key_stage &, int) {});
    }
};
