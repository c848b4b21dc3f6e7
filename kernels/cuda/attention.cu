// Flash attention for any card. A block takes 128 queries of one head through their image's keys, 64 at a time.
// The two products run on tensor cores for half and as plain multiply-adds for float; all else is shared.
#include "kernels/cuda/device.cuh"
#include "kernels/cuda/launchers.cuh"

#include <algorithm>

namespace {

constexpr int WARPS = 4, WARP_QUERIES = 32, QUERIES = WARPS * WARP_QUERIES, KEYS = 64;

// 16 bytes of padding spread a column's rows over the banks.
template <class T> using line = T[HEAD_WIDTH + 16 / sizeof(T)];

template <class T> struct shared_tiles { line<T> q[QUERIES], k[KEYS], v[KEYS]; };

// A warp's 32 x 64 sums, laid out as mma.sync has them: at[r][j][e] is row 8 r + lane / 4, column 8 j + lane % 4 * 2 +
// e.
struct warp_tile {
    float at[4][8][2] = {};
};

template <bool TRANSPOSE> DEVICE void load_matrices(uint32_t (&out)[4], const half *lane_row) {
    if constexpr (TRANSPOSE)
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(lane_row))
                     : "memory");
    else
        asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                     : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])
                     : "r"(shared_address(lane_row))
                     : "memory");
}

// Columns 16 n to 16 n + 15 of `sums` += a [32 x 16] b [16 x 16]
DEVICE void multiply_add(warp_tile &sums, int n, const uint32_t (&a)[2][4], const uint32_t (&b)[4]) {
#pragma unroll
    for (int m = 0; m < 2; m++)
#pragma unroll
        for (int j = 0; j < 2; j++) {
            float(&top)[2] = sums.at[2 * m][2 * n + j], (&bottom)[2] = sums.at[2 * m + 1][2 * n + j];
            asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, "
                "{%0,%1,%2,%3};"
                : "+f"(top[0]), "+f"(top[1]), "+f"(bottom[0]), "+f"(bottom[1])
                : "r"(a[m][0]), "r"(a[m][1]), "r"(a[m][2]), "r"(a[m][3]), "r"(b[2 * j]), "r"(b[2 * j + 1]));
        }
}

DEVICE void add_scores(warp_tile &scores, const line<half> *q, const line<half> *k) {
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int d = 0; d < HEAD_WIDTH; d += 16) {
        uint32_t a[2][4], b[4];
#pragma unroll
        for (int m = 0; m < 2; m++) load_matrices<false>(a[m], &q[16 * m + lane % 16][d + lane / 16 * 8]);
#pragma unroll
        for (int n = 0; n < 4; n++) {
            load_matrices<false>(b, &k[16 * n + lane / 16 * 8 + lane % 8][d + lane / 8 % 2 * 8]);
            multiply_add(scores, n, a, b);
        }
    }
}

DEVICE void add_values(warp_tile &out, const warp_tile &p, const line<half> *v) {
    const int lane = threadIdx.x % WARP;
#pragma unroll
    for (int key = 0; key < KEYS; key += 16) {
        uint32_t a[2][4], b[4];
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const float(&pair)[2] = p.at[i / 4 * 2 + i % 2][key / 8 + i / 2 % 2];
            a[i / 4][i % 4] = pack<half>(pair[0], pair[1]);
        }
#pragma unroll
        for (int n = 0; n < 4; n++) {
            load_matrices<true>(b, &v[key + lane % 16][16 * n + lane / 16 * 8]);
            multiply_add(out, n, a, b);
        }
    }
}

DEVICE void add_scores(warp_tile &scores, const line<float> *q, const line<float> *k) {
    const int lane = threadIdx.x % WARP;
#pragma unroll 2
    for (int d = 0; d < HEAD_WIDTH; d += 4) {
        run<4> query[4];
#pragma unroll
        for (int r = 0; r < 4; r++) query[r] = run<4>::load(&q[8 * r + lane / 4][d]);
#pragma unroll
        for (int c = 0; c < 16; c++) {
            const auto key = run<4>::load(&k[c / 2 * 8 + lane % 4 * 2 + c % 2][d]);
#pragma unroll
            for (int i = 0; i < 16; i++) {
                float &sum = scores.at[i % 4][c / 2][c % 2];
                sum = fmaf(query[i % 4][i / 4], key[i / 4], sum);
            }
        }
    }
}

DEVICE void add_values(warp_tile &out, const warp_tile &p, const line<float> *v) {
    const int lane = threadIdx.x % WARP;
#pragma unroll 1
    for (int holder = 0; holder < 4; holder++) // the lane of the four that has these keys' probabilities
#pragma unroll
        for (int c = 0; c < 16; c++) {
            float weight[4];
#pragma unroll
            for (int r = 0; r < 4; r++) weight[r] = __shfl_sync(ALL_LANES, p.at[r][c / 2][c % 2], holder, 4);
#pragma unroll
            for (int j = 0; j < 8; j++) {
                const auto value = run<2>::load(&v[c / 2 * 8 + holder * 2 + c % 2][8 * j + lane % 4 * 2]);
#pragma unroll
                for (int i = 0; i < 8; i++)
                    out.at[i / 2][j][i % 2] = fmaf(weight[i / 2], value[i % 2], out.at[i / 2][j][i % 2]);
            }
        }
}

// Rows past the image's end become zeros, so that a neighbour's values never enter.
template <int ROWS, class T> DEVICE void fetch(line<T> *tile, const T *from, int valid_rows) {
    constexpr int RUN = 16 / sizeof(T), RUNS = HEAD_WIDTH / RUN;
#pragma unroll
    for (int first = 0; first < ROWS; first += WARPS * WARP / RUNS) {
        const int row = first + threadIdx.x / RUNS, column = threadIdx.x % RUNS * RUN;
        copy_async(&tile[row][column], from + min(row, valid_rows - 1) * QKV_WIDTH + column, row < valid_rows);
    }
}

struct online_softmax {
    float peak[4] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY}, total[4] = {};

    // Turns scores into probabilities relative to the peak so far, and brings `out` to the same scale.
    DEVICE void advance(warp_tile &scores, warp_tile &out, int valid_keys) {
        if (valid_keys < KEYS) {
#pragma unroll
            for (int i = 0; i < 64; i++)
                if (i / 2 % 8 * 8 + int(threadIdx.x % 4) * 2 + i % 2 >= valid_keys)
                    scores.at[i / 16][i / 2 % 8][i % 2] = -INFINITY;
        }
#pragma unroll
        for (int r = 0; r < 4; r++) {
            float next = peak[r], sum = 0;
#pragma unroll
            for (int c = 0; c < 16; c++) next = fmaxf(next, scores.at[r][c / 2][c % 2]);
            next = lanes_max<4>(next);
            const float decay = fast_exp2(peak[r] - next);
#pragma unroll
            for (int c = 0; c < 16; c++) {
                float &score = scores.at[r][c / 2][c % 2];
                sum += score = fast_exp2(score - next);
                out.at[r][c / 2][c % 2] *= decay;
            }
            peak[r] = next;
            total[r] = fmaf(total[r], decay, sum);
        }
    }
};

template <class T>
__global__ void __launch_bounds__(WARPS *WARP, 2) attention_kernel(T *out, const T *qkv, const attention_task *tasks) {
    extern __shared__ __align__(16) char shared_bytes[];
    auto &tiles = *reinterpret_cast<shared_tiles<T> *>(shared_bytes);
    const attention_task task = tasks[blockIdx.x];
    const int warp_query = threadIdx.x / WARP * WARP_QUERIES;
    const auto from = [&](int part, int row) {
        return qkv + size_t(task.first_row + row) * QKV_WIDTH + qkv_column(task.head, part);
    };
    follow_previous_kernel();

    fetch<QUERIES>(tiles.q, from(PART_Q, task.first_query), task.queries);
    fetch<KEYS>(tiles.k, from(PART_K, 0), task.rows);
    warp_tile mixed;
    online_softmax softmax;
    for (int key = 0; key < task.rows; key += KEYS) { // v arrives during the scores, and the next k during the mixing
        const int left = task.rows - key;
        await_copies(), __syncthreads();
        fetch<KEYS>(tiles.v, from(PART_V, key), left);
        warp_tile scores;
        add_scores(scores, tiles.q + warp_query, tiles.k);
        await_copies(), __syncthreads();
        if (left > KEYS) fetch<KEYS>(tiles.k, from(PART_K, key + KEYS), left - KEYS);
        softmax.advance(scores, mixed, left);
        add_values(mixed, scores, tiles.v);
    }

#pragma unroll
    for (int r = 0; r < 4; r++) {
        const int query = warp_query + 8 * r + threadIdx.x % WARP / 4;
        const float scale = fast_reciprocal(lanes_sum<4>(softmax.total[r]));
        if (query >= task.queries) continue;
        T *to = out + size_t(task.first_row + task.first_query + query) * WIDTH + task.head * HEAD_WIDTH;
#pragma unroll
        for (int j = 0; j < 8; j++)
            run<2>{mixed.at[r][j][0] * scale, mixed.at[r][j][1] * scale}.store(to + 8 * j + threadIdx.x % 4 * 2);
    }
}

} // namespace

attention_plan plan_portable_attention(const packed_batch &batch) {
    std::vector<attention_task> tasks;
    for (const packed_image *image = batch.images; image < batch.images + batch.count; image++)
        for (short head = 0; head < HEADS; head++)
            for (int query = 0; query < image->rows; query += QUERIES)
                tasks.push_back(
                    {image->first_row, image->rows, query, short(std::min(QUERIES, image->rows - query)), head});
    // Long images first, so that the short ones fill the end.
    std::stable_sort(tasks.begin(), tasks.end(), [](const auto &a, const auto &b) { return a.rows > b.rows; });
    return {std::move(tasks)};
}

template <class T> void portable_attention(const queue &on, T *out, const T *qkv, const device_batch &batch) {
    launch<attention_kernel<T>>(on, {batch.task_count, WARPS * WARP, sizeof(shared_tiles<T>)}, out, qkv, batch.tasks);
}
template void portable_attention(const queue &, half *, const half *, const device_batch &);
template void portable_attention(const queue &, float *, const float *, const device_batch &);
