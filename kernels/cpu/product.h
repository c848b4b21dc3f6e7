// Products of activations with weights of any type, and what follows each while its tile is still in the cache.
// In each, `in` is [rows, weight.columns]. A bias whose `data` is NULL is zero.
#pragma once
#include "kernels/cpu/team.h"

// The rows that a product works on: the batch's patches, or its tokens.
typedef struct {
    const team *crew;
    const packed_batch *batch;
    int patches_per_row;
} row_set;

// out = in W + b
void cpu_project(float *out, const float *in, const affine *layer, row_set rows);

// out += in W + b
void cpu_project_and_add(float *out, const float *in, const affine *layer, row_set rows);

// out = silu(min(in Wgate + b, limit)) * clamp(in Wup + b, -limit, limit)
void cpu_project_gated(float *out, const float *in, const affine *gate, const affine *up, row_set rows);

// qkv [3, HEADS, rows, HEAD_WIDTH] = in W + b, with each head of q and k normed, and rotated by its row's `turns`.
void cpu_project_qkv(float *qkv, const float *in, const float *turns, const block_weights *block, row_set rows);
