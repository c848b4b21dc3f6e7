// Two products with nothing between them are one product.
#pragma once
#include "kernels/cuda/weights.cuh"

// Returns the product that equals `first` and then `second`, both OUT_WIDTH square, with its weights in `memory`.
// Rounding them to FP16 costs what rounding the values between the two would.
device_linear<half> fold_products(const queue &on, buffer &memory, const device_linear<half> &first,
                                  const device_linear<half> &second);
