// Attention on Hopper.
#pragma once
#include "kernels/cuda/batch.cuh"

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
