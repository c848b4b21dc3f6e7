// Seeded stand-in weights for tests and benchmarks. Their embeddings mean nothing, but they make mistakes show.
#pragma once
#include "base/failure.h"

#define DEFAULT_QK_GAIN 1.3

typedef struct {
    int seed, depth;
    double qk_gain;             // the typical gain of the q and k norms; 6 gives scores in the hundreds
    bool small_activations;     // every norm gets values so small that its epsilon counts
    bool (*is_cancelled)(void); // asked between tensors, unless it is NULL
} stand_in_options;

// Writes model.safetensors and config.json, the same bytes on every machine, and makes the folder if need be.
// It replaces earlier stand-in weights, and refuses a folder that holds any others.
bool stand_in_write(const char *folder, const stand_in_options *options, failure *why);
