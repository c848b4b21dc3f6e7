#pragma once
#include "kernels/cuda/hopper/tiles.cuh"

// Fills in the runs of a chain that has its products. Attention may still be at work on the last `late_rows` when it
// starts.
void order_tiles(tiled_chain &chain, int blocks, int cluster, int late_rows);
