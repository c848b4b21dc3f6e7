// Attention on Hopper, with two softmaxes. Which one an image takes depends on the block and on that image alone.
#pragma once
#include "kernels/cuda/batch.cuh"

// Scores within this bound (in units of log2) need no shift when probabilities and v are BF16: summed over 2^19 keys
// and multiplied by a v of up to 2^16, they stay below float32's 2^128, and none underflows.
constexpr float SCORE_BOUND = 90;

// BF16's rounding of v averages out only over many keys. Shorter images keep FP16, and spend little on attention.
constexpr int LEAST_BOUNDED_ROWS = 1024;

__host__ __device__ constexpr bool takes_bounded_softmax(bool scores_are_bounded, int image_rows) {
    return scores_are_bounded && image_rows >= LEAST_BOUNDED_ROWS;
}

constexpr int GROUP_QUERIES = 64;

// GROUPS warpgroups take GROUP_QUERIES queries each through their image, STEP_KEYS keys at a time.
template <int GROUPS_, int STEP_KEYS_> struct attention_shape {
    static constexpr int GROUPS = GROUPS_, STEP_KEYS = STEP_KEYS_;
};

// Long steps cost less for each key. Short ones waste less past an image's end, and leave registers for a fourth
// warpgroup. The choice goes by the image, so that its bits do not depend on the batch.
using long_image_shape = attention_shape<3, 128>;
using short_image_shape = attention_shape<4, 64>;
constexpr int LEAST_LONG_ROWS = 4096;

// Block b takes tasks b, b + blocks, b + 2 blocks and so on, up to the first that has no queries.
//
// A lone image seldom makes whole rounds of tasks. Its last rows may then be late: their tasks are a second list behind
// the first, which keeps a few blocks on while the next products start in place of the others.
attention_plan plan_hopper_attention(const packed_batch &batch, int blocks);

// out [rows, WIDTH] = softmax(q k) v by head and image. v is BF16 for the images that take the bounded softmax.
// If there are late rows, each block adds one to `early_blocks` when it has no others left.
void hopper_attention(const queue &on, half *out, const half *qkv, const device_batch &batch, bool scores_are_bounded,
                      int *early_blocks);
