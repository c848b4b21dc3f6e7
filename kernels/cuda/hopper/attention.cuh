// Attention on Hopper.
#pragma once
#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/hopper/tuning.cuh"

constexpr int GROUP_QUERIES = 64;

// Block b takes tasks b, b + blocks, b + 2 blocks and so on, up to the first that has no queries.
//
// A lone image seldom makes whole rounds of tasks. Its last rows may then be late: their tasks are a second list behind
// the first, which keeps a few blocks on while the next products start in place of the others.
attention_plan plan_hopper_attention(const packed_batch &batch, int blocks);

// What the launch after attention must know to start before attention ends. Of `rows`, all but the last `late_rows` are
// written once `early_blocks` has reached `blocks`. Until attention ends, it still reads all of qkv.
struct attention_overlap {
    int rows = 0, late_rows = 0, blocks = 0;
};

// out [rows, WIDTH] = softmax(q k) v by head and image. v is BF16 for the images that take the bounded softmax.
// If there are late rows, each block adds one to `early_blocks` when it has no others left.
attention_overlap hopper_attention(const queue &on, half *out, const half *qkv, const device_batch &batch,
                                   bool scores_are_bounded, int *early_blocks);
