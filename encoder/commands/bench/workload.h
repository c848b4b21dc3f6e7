// The benchmark's batches: made-up pictures of given sizes, and the arithmetic that they cost.
#pragma once
#include "encoder/core/tower.h"

typedef struct {
    canvas *canvases;
    int count, patches;
} workload;

// A name is a size (224, 448, vga, 1024, 1080p, 12mp or WIDTHxHEIGHT), then xN for N images. + joins several.
bool workload_check(const char *name, failure *why);
// Sizes go through the default token budget, as a file's would. Free the workload even after a failure.
bool workload_make(workload *out, const char *name, failure *why);
void workload_free(workload *self);

// The floating-point operations of each step's products, as the model defines them.
void workload_flop(double flop[STEPS], const workload *self, int depth);
