// The weights on the device: matrices of T, which is half or split, and vectors of float.
#pragma once
#include "kernels/cuda/operands.cuh"

// sums [rows, outputs] = in [rows, inputs] weight^T + bias. Without a bias in the model, it is zeros.
template <class T> struct device_linear {
    weight_matrix<T> weight;
    float *bias;
    half *rounded_bias; // cuBLAS wants it so for sums that are stored as FP16
    int outputs, inputs;
};

template <class T> struct device_block {
    norm_weights attention_norm, mlp_norm;
    norm_weights qk_norm;    // gains [2, HEAD_WIDTH]. q's include log2(e) / 8, so that scores come out in units of log2
    bool scores_are_bounded; // by SCORE_BOUND, whatever the input
    float qkv_units[3];      // of split weights only; see split_qkv
    device_linear<T> qkv, projection, gate_up, down;
};

// For wgmma the rows of each matrix are shuffled.
enum class row_layout { plain, wgmma };

// Of every 32 columns of sums, wgmma leaves a lane four separate pairs. With each column's row of weights moved to this
// place, they are 8 neighbours.
__device__ constexpr int row_for_column(row_layout layout, int column) {
    const int lane = column % 32 / 8, value = column % 8;
    return layout == row_layout::plain ? column : column / 32 * 32 + value / 2 * 8 + lane * 2 + value % 2;
}

template <class T> struct device_weights {
    void load(const model &source, row_layout wanted);

    row_layout layout;
    int depth;
    device_linear<T> patch;
    device_block<T> blocks[MAX_DEPTH];
    norm_weights final_norm;
    device_linear<T> downsample; // its inputs are a cell's four rows, one after another
    device_linear<T> merger_projection, merger_gate_up, merger_down;
    float *merger_gain, *merger_bias;

  private:
    buffer matrices, vectors;
};
