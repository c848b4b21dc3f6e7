// Products of FP16 matrices through cuBLASLt, which is loaded on first use.
#pragma once
#include "kernels/cuda/runtime.cuh"

#include <compare>
#include <memory>

// Takes tens of milliseconds the first time. Any thread may call it ahead of need.
void load_cublas();

// All that the bits of a row's sums may depend on.
struct product_kind {
    int outputs, inputs;
    bool rounded = false; // the sums are stored as FP16, not float32
    bool adds = false;    // to the sums that are there
    bool biased = false;

    auto operator<=>(const product_kind &) const = default;
};

// Some neighbouring columns of a row-major matrix.
struct matrix_view {
    const half *first;
    int pitch;
};

// sums [rows, outputs] = scale * in [rows, inputs] weight^T + bias
struct cublas_product {
    product_kind kind;
    int rows;
    void *sums;
    matrix_view in, weight;
    const void *bias = nullptr; // of the sums' type
    float scale = 1;
};

class cublas {
  public:
    explicit cublas(const queue &on);
    ~cublas();

    // Kernels are chosen with more care for sizes that come in more batches.
    void next_batch();
    // May wait for the stream while it tries out kernels, but not while the stream is being captured.
    void multiply(const cublas_product &product);

  private:
    struct state;
    std::unique_ptr<state> self;
};
