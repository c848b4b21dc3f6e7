// Descriptions of row-major matrices for TMA, which reads them in boxes of `box_rows` by 64 columns.
#pragma once
#include "kernels/cuda/runtime.cuh"

#include <cuda.h>

// What lies outside the matrix reads as zero.
CUtensorMap matrix_map(const half *matrix, int rows, int columns, int box_rows, int box_columns = 64);

// For load_ragged, whose boxes may end at any row.
CUtensorMap ragged_map(const half *matrix, int rows, int columns, int box_rows);
