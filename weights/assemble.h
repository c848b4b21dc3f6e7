// From the tensors of one or more files to the `model` that the back ends read.
#pragma once
#include "weights/container.h"

typedef struct {
    const stored_tensor *stored; // NULL until some file has it
    const uint8_t *data;
    const char *path;
} found_tensor;

// Starts zeroed.
typedef struct {
    found_tensor found[MAX_TENSORS];
    found_tensor second_frame; // llama.cpp splits the patch weight by frame
    int count;
    model tower;
    void *copies[OUTER_TENSORS]; // of the convolutions that were stored in another order
} assembly;

// Takes the file's tensors of the tower, and checks their names, types and shapes. The arguments must outlive `self`.
bool assembly_add(assembly *self, const container *file, const char *path, failure *why);

// The name of a tensor that a tower of `depth` blocks still lacks, or NULL.
const char *assembly_missing(const assembly *self, int depth);

// Fills in the tensors of self->tower, of which nothing may be missing.
bool assembly_finish(assembly *self, failure *why);
void assembly_free(assembly *self);
