// Products of packed panels with weights of any type, and what follows each while its sums are still in the cache.
// A bias whose `data` is NULL is zero.
#pragma once
#include "kernels/cpu/attention.h"

typedef struct {
    const team *cores;
    const line *lines; // packed panels of the weights' `columns` values
    int panels;
    const row_mask *followers; // of each panel, or NULL
} product_input;

// Panels of floats: out = in W + b
void cpu_project(line *out, product_input in, const affine *layer);

// Panels of floats: out += in W + b
void cpu_project_and_add(line *out, product_input in, const affine *layer);

// Packed panels: out = silu(min(in Wgate + b, limit)) * clamp(in Wup + b, -limit, limit)
// None of its rows follows, since a gate can make one of two near rows far larger than the other.
void cpu_project_gated(line *out, product_input in, const affine *gate, const affine *up);

// q, k, v = in W + b, with each head of q and k normed, and rotated by `turns`: HEAD_WIDTH lines for each panel.
void cpu_project_qkv(const attention_inputs *out, product_input in, const line *turns, const block_weights *block,
                     float epsilon);
