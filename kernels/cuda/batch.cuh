// A batch as the kernels see it.
#pragma once
#include "kernels/cuda/runtime.cuh"

#include <compare>
#include <vector>

constexpr int MAX_BATCH_ROWS = int(MAX_BATCH_TOKENS) * CELL_PATCHES;

// A row of qkv is [HEADS, 3, HEAD_WIDTH], so that every tile of 192 columns has the same work.
constexpr int QKV_WIDTH = 3 * WIDTH;
enum qkv_part { PART_Q, PART_K, PART_V };
__host__ __device__ constexpr int qkv_column(int head, int part) { return (3 * head + part) * HEAD_WIDTH; }

struct device_image {
    size_t frames[2]; // offsets into the batch's pixels
    int width;
    int first_row, rows;
};

// Some neighbouring queries of one head, to meet all the keys of their image.
struct alignas(16) attention_task {
    int first_row, rows; // of the image
    int first_query;     // within the image
    short queries, head;
};

// Hopper has a kernel for long images, whose tasks come first.
struct attention_plan {
    std::vector<attention_task> tasks;
    int long_tasks = 0;
    int late_rows = 0;  // see hopper/attention.cuh
    int warp_tiles = 0; // see warp_attention.cuh
};

struct device_batch {
    const uint8_t *pixels;
    const device_image *images;
    const attention_task *tasks;
    int image_count, task_count, long_tasks, late_rows, warp_tiles, rows;

    auto operator<=>(const device_batch &) const = default;

    __device__ int image_of(int row) const {
        int low = 0;
        for (int high = image_count; high - low > 1;) {
            const int middle = (low + high) / 2;
            (images[middle].first_row <= row ? low : high) = middle;
        }
        return low;
    }
};

// A row's place in its image.
struct alignas(16) row_place {
    int y, x; // in patches
    int index, image_rows;
};
