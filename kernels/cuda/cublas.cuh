// Products through cuBLASLt, which is loaded on first use.
#pragma once
#include "kernels/cuda/weights.cuh"

#include <memory>

// Takes tens of milliseconds the first time. Any thread may call it ahead of need.
void load_cublas();

template <class T> class cublas_products {
  public:
    explicit cublas_products(const queue &on);
    ~cublas_products();

    // sums [rows, outputs] = in weight^T + bias
    void multiply(float *sums, const T *in, const device_linear<T> &linear, int rows);
    // sums += in weight^T + bias
    void multiply_add(float *sums, const T *in, const device_linear<T> &linear, int rows);
    // sums = in weight^T, rounded to T
    void multiply_without_bias(T *sums, const T *in, const device_linear<T> &linear, int rows);

  private:
    struct state;
    std::unique_ptr<state> self;
};
