// The kernels that run on any card, one a file. Their operands and sums are those of operands.cuh.
#pragma once
#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/operands.cuh"

// Gate and up share one product, whose columns alternate between them in groups of this many.
constexpr int GATE_GROUP = 32;
__host__ __device__ constexpr int gate_column(int hidden) { return hidden / GATE_GROUP * GATE_GROUP + hidden; }

// patches [rows, PATCH_VALUES] = the normalised pixels; places [rows]
template <class Rows> void cut_patches(const queue &on, Rows patches, row_place *places, const device_batch &batch);

// out [rows, WIDTH] = x / rms(x) * gain
template <class Rows> void rms_norm(const queue &on, Rows out, const float *x, norm_weights norm, int rows);

// The same, as out [cells, OUT_WIDTH]: a cell's four rows become one.
template <class Rows> void rms_norm_cells(const queue &on, Rows out, const float *x, norm_weights norm, int cells);

// out [rows, OUT_WIDTH] = gelu(layer_norm(y) * gain + bias)
template <class Rows>
void layer_norm_gelu(const queue &on, Rows out, const float *y, const float *gain, const float *bias, int rows);

// Norms each head of q and k, with gains [2, HEAD_WIDTH], and rotates it: in place, or from the sums
void rotate_qkv(const queue &on, half_qkv qkv, norm_weights norm, const row_place *places, int rows);
void rotate_qkv(const queue &on, split_qkv qkv, split_sums sums, norm_weights norm, const row_place *places, int rows);

// out [rows, width] = clamped_swiglu(sums [rows, 2 * width]), where width is HIDDEN or MERGER_HIDDEN
template <class Rows, class Sums> void swiglu(const queue &on, Rows out, Sums sums, int rows);

// out [rows, OUT_WIDTH] = y
template <class Rows> void narrow(const queue &on, Rows out, const float *y, int rows);

// out [rows, sums.width] = sums, plus what it held if `add`
void complete_sums(const queue &on, float *out, split_sums sums, int rows, bool add);

// out [rows, WIDTH] = softmax(q k) v by head and image, with the scores in units of log2
template <class T> attention_plan plan_portable_attention(const packed_batch &batch, int multiprocessors);
void portable_attention(const queue &on, half *out, half_qkv qkv, const device_batch &batch);
void portable_attention(const queue &on, split_rows out, split_qkv qkv, const device_batch &batch);

// out [images, columns] = the mean of each image's rows of `values`, which has one row for `patches_per_row` patches
void pool_rows(const queue &on, float *out, const float *values, const device_batch &batch, int patches_per_row,
               int columns);

// out = values in the form's type, normalised if it says so. Clears finite[image] for a value that is not.
void store_rows(const queue &on, void *out, bool *finite, const float *values, const device_batch &batch,
                const output_form &form, int patches_per_row, int columns);
