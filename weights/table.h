// The one table of the tower's tensors: their names, their shapes and their places in a `model`.
#pragma once
#include "kernels/model.h"

#include <stdbool.h>

#define OFFICIAL_REPOSITORY "zai-org/GLM-5.3-Flash"
#define OFFICIAL_PREFIX "model.visual."

enum { OFFICIAL_DEPTH = 24, OUTER_TENSORS = 11, BLOCK_TENSORS = 14, MAX_RANK = 8 };
enum { MAX_TENSORS = OUTER_TENSORS + MAX_DEPTH * BLOCK_TENSORS };

// In PyTorch's order, the slowest dimension first.
typedef struct {
    int rank;
    int64_t sides[MAX_RANK];
} tensor_shape;

typedef struct {
    char name[48];        // transformers' name, after the prefix
    char mmproj_name[48]; // llama.cpp's
    tensor_shape shape;
    int rows, columns;
    int block;     // -1 outside the blocks
    size_t offset; // of its `tensor` within a `model`
} table_entry;

// The canonical order: the tensors outside the blocks, then block by block. A tower has the first table_count(depth).
const table_entry *table_entries(void);
int table_count(int depth);

// Whether a name in a checkpoint is under one of the tower's prefixes, and so not the language model's.
bool table_claims(const char *stored_name);
// The index of a name under any prefix, or of llama.cpp's name; -1 if the tower has no such tensor.
int table_find(const char *stored_name);

const tensor *table_tensor(const model *weights, const table_entry *entry);
