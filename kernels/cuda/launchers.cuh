// The kernels that run on any card, one a file. T is half or float.
#pragma once
#include "kernels/cuda/batch.cuh"

// Gate and up share one product, whose columns alternate between them in groups of this many.
constexpr int GATE_GROUP = 32;
__host__ __device__ constexpr int gate_column(int hidden) { return hidden / GATE_GROUP * GATE_GROUP + hidden; }

// patches [rows, PATCH_VALUES] = the normalised pixels; places [rows]
template <class T> void cut_patches(const queue &on, T *patches, row_place *places, const device_batch &batch);

// out [rows, WIDTH] = x / rms(x) * gain
template <class T> void rms_norm(const queue &on, T *out, const float *x, const float *gain, int rows);

// out [rows, OUT_WIDTH] = gelu(layer_norm(y) * gain + bias)
template <class T>
void layer_norm_gelu(const queue &on, T *out, const float *y, const float *gain, const float *bias, int rows);

// qkv [rows, QKV_WIDTH] = sums, with each head of q and k normed, multiplied by gain [2, HEAD_WIDTH] and rotated
template <class T>
void rotate_qkv(const queue &on, T *qkv, const float *sums, const float *gain, const row_place *places, int rows);

// out [rows, width] = clamped_swiglu(sums [rows, 2 * width] + bias)
template <class T> void swiglu(const queue &on, T *out, const T *sums, const float *bias, int rows, int width);

// out [rows, OUT_WIDTH] = y
template <class T> void narrow(const queue &on, T *out, const float *y, int rows);

// out [rows, WIDTH] = softmax(q k) v by head and image, with the scores in units of log2
attention_plan plan_portable_attention(const packed_batch &batch);
template <class T> void portable_attention(const queue &on, T *out, const T *qkv, const device_batch &batch);

// out [images, columns] = the mean of each image's rows of `values`, which has one row for `patches_per_row` patches
void pool_rows(const queue &on, float *out, const float *values, const device_batch &batch, int patches_per_row,
               int columns);

// out = values in the form's type, normalised if it says so. Clears finite[image] for a value that is not.
void store_rows(const queue &on, void *out, bool *finite, const float *values, const device_batch &batch,
                const output_form &form, int patches_per_row, int columns);
