// The weights on the device: matrices of T, and vectors of float.
#pragma once
#include "kernels/cuda/runtime.cuh"

// sums [rows, outputs] = in [rows, inputs] weight^T + bias. Without a bias in the model, it is zeros.
template <class T> struct device_linear {
    T *weight;
    float *bias;
    int outputs, inputs;

    int bytes() const { return outputs * inputs * sizeof(T); }
};

template <class T> struct device_block {
    float *attention_norm, *mlp_norm;
    float *qk_gain;    // [2, HEAD_WIDTH]. q's includes log2(e) / 8, so that scores come out in units of log2
    float score_bound; // no score's magnitude can pass this
    device_linear<T> qkv, projection, gate_up, down;
};

template <class T> struct device_weights {
    // With `for_wgmma` the rows are shuffled; see upload.cuh.
    void load(const model &source, bool for_wgmma);

    int depth;
    device_linear<T> patch;
    device_block<T> blocks[MAX_DEPTH];
    float *final_norm;
    device_linear<T> downsample; // its inputs are a cell's four rows, one after another
    device_linear<T> merger_projection, merger_gate_up, merger_down;
    float *merger_gain, *merger_bias;

  private:
    buffer matrices, vectors;
};
