// Attention within each image of a batch.
#pragma once
#include "kernels/cpu/panels.h"
#include "kernels/cpu/team.h"

// Queries come multiplied by log2(e) / 8, so that a key's weight is 2^(q k).
#define QUERY_SCALE 0.180336880f

typedef enum { HEAD_QUERY, HEAD_KEY, HEAD_VALUE } head_role;

// q, k and v, packed for attention's two products.
typedef struct {
    const team *cores;
    const panel_map *map;
    line *lines;
    const row_mask *followers; // of each panel, or NULL: those of the input to q, k and v, and so of the output
    bool splits;               // q and k each get a second part, for what rounding takes; only in half precision
} attention_inputs;

size_t attention_lines(const isa *kernels, const panel_map *map);

// Takes one head of one panel, as HEAD_WIDTH lines of floats, and may change them.
void attention_store(const attention_inputs *self, head_role role, int head, int panel, line *floats);

// Packed panels of WIDTH values: out = softmax(q k) v for each head
void cpu_attend(line *out, const attention_inputs *in);
