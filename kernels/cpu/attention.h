// Attention within each image of a batch.
#pragma once
#include "kernels/cpu/team.h"

// out [rows, WIDTH] = softmax(q k / 8) v for each head, from qkv [3, HEADS, rows, HEAD_WIDTH]
void cpu_attend(float *out, const float *qkv, const packed_batch *batch, const team *crew);
