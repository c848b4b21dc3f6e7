// The threads that share a step, and the tiles that they share out.
#pragma once
#include "kernels/kernels.h"

enum { SCRATCH_FLOATS = 1 << 18 };

typedef struct {
    int threads;
    float *scratch; // SCRATCH_FLOATS for each thread
} team;

// Consecutive rows of one image.
typedef struct {
    int first_row, rows;
} row_span;

typedef struct {
    row_span rows;
    row_span image;
    int part; // of the other dimension: a range of columns, or a head
} tile;

typedef struct {
    const packed_batch *batch;
    int patches_per_row; // 1, or CELL_PATCHES when a row is a token
    int max_rows, parts;
} tiling;

// Calls `task` once for each tile, on any thread. An image's rows are cut into the fewest even spans of at most
// max_rows. The cuts depend on that image alone, which is why its bits do: OpenBLAS rounds by shape and offset.
void team_run(const team *crew, tiling tiles, void (*task)(const void *context, tile at, float *scratch),
              const void *context);
