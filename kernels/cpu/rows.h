// The arithmetic between the products, one row at a time. Widths are multiples of 16.
#pragma once
#include "kernels/cpu/patches.h"

#include <stdbool.h>

// out += in
void row_add(float *out, const float *in, int width);

// out = in / rms(in) * gain
void row_rms_norm(float *out, const float *in, const float *gain, int width);

// turns [HEAD_WIDTH] = the cosines and then the sines of a patch's HEAD_WIDTH / 2 angles
void row_turns(float *turns, patch_place place);

// out [HEAD_WIDTH] = row_rms_norm(in), with each pair (i, i + HEAD_WIDTH / 2) turned by its angle
void row_norm_and_rotate(float *out, const float *in, const float *gain, const float *turns);

// out = silu(min(gate, limit)) * clamp(up, -limit, limit)
void row_swiglu(float *out, const float *gate, const float *up, int width);

// values = gelu(layer_norm(values) * gain + bias), by the error function
void row_layer_norm_gelu(float *values, const float *gain, const float *bias, int width);

// out [width] = the mean of in [rows, width], for a width up to OUT_WIDTH. out may be in's first row.
void rows_mean(float *out, const float *in, int rows, int width);

// values /= |values|, unless all are zero
void row_normalize(float *values, int width);

// Narrows a row, for a width up to OUT_WIDTH, and tells whether all that was stored is finite.
bool row_store(void *out, value_type type, const float *in, int width);
