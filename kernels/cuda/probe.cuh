// Made-up operands, which show how a card's products round. Both trials wait for the stream.
#pragma once
#include "kernels/cuda/cublas.cuh"

#include <functional>

using product_runner = std::function<void(const cublas_product &product)>;

// Sums in another order would differ in hundreds of the values, even once rounded to FP16.
bool give_same_bits(const queue &on, buffer &scratch, product_kind kind, const product_runner &first,
                    const product_runner &second);

// The fraction by which sums of so many terms fall short of the true ones, on average.
float measure_shortfall(const queue &on, int terms, const product_runner &multiply);
