// Two products with nothing between them are one product.
#pragma once
#include "kernels/cuda/weights.cuh"

#include <functional>

// sums [rows, outputs] = in weight^T + bias, where `in` has memory for OUT_WIDTH rows
using multiplier = std::function<void(float *sums, const half *in, const device_linear<half> &linear, int rows)>;

// Returns the product that equals the downsampling and then the merger's projection, with its weights in `memory`.
// Rounding them to FP16 costs what rounding the values between the two would.
device_linear<half> fold_merger(const queue &on, buffer &memory, const device_weights<half> &weights,
                                const multiplier &multiply);
