// The arithmetic between the products, on the rows of one panel of floats: `width` lines.
#pragma once
#include "kernels/cpu/layout.h"
#include "kernels/cpu/patches.h"

// From and to [LANES, width], for a width that is a multiple of 4.
void panel_from_rows(line *out, const float *rows, int width);
void panel_to_rows(float *rows, const line *in, int width);

// out = in + bias; out may be in
void panel_add_bias(line *out, const line *in, const float *bias, int width);

// out += in + bias
void panel_accumulate(line *out, const line *in, const float *bias, int width);

// values /= divisor
void panel_divide(line *values, const line *divisor, int width);

// out = in / rms(in) * gain; out may be in
void panel_rms_norm(line *out, const line *in, const float *gain, float epsilon, int width);

// One lane of turns [HEAD_WIDTH] = the cosines and then the sines of a patch's HEAD_WIDTH / 2 angles
void panel_set_turns(line *turns, int lane, patch_place place);

// head [HEAD_WIDTH] = its panel_rms_norm, with each pair (i, i + HEAD_WIDTH / 2) turned by its angle
void panel_norm_and_rotate(line *head, const float *gain, float epsilon, const line *turns);

// values = gelu(layer_norm(values) * gain + bias), by the error function
void panel_layer_norm_gelu(line *values, const float *gain, const float *bias, int width);
