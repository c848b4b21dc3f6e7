// The tower's products in either precision, made of cuBLAS's.
#pragma once
#include "kernels/cuda/cublas.cuh"
#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/probe.cuh"
#include "kernels/cuda/weights.cuh"

// Each has:
//   scratch_type       what `scratch` holds, [rows, outputs] of it
//   sums(...)          in weight^T + bias, left in `scratch` for a kernel to load
//   multiply(...)      the same in `out`, plus what that held if `add`
template <class T> class cublas_products;

template <> class cublas_products<half> {
  public:
    using scratch_type = half;

    explicit cublas_products(const queue &on) : library(on) {}
    void next_batch() { library.next_batch(); }

    half_sums sums(half *scratch, const half *in, const device_linear<half> &linear, int rows) {
        const auto &[weight, bias, rounded_bias, outputs, inputs] = linear;
        const product_kind kind = {.outputs = outputs, .inputs = inputs, .rounded = true, .biased = true};
        library.multiply({kind, rows, scratch, {in, inputs}, {weight, inputs}, rounded_bias});
        return {scratch, outputs};
    }

    void multiply(float *out, half *, const half *in, const device_linear<half> &linear, int rows, bool add) {
        const auto &[weight, bias, rounded_bias, outputs, inputs] = linear;
        const product_kind kind = {.outputs = outputs, .inputs = inputs, .adds = add, .biased = true};
        library.multiply({kind, rows, out, {in, inputs}, {weight, inputs}, bias});
    }

  private:
    cublas library;
};

template <> class cublas_products<split> {
  public:
    using scratch_type = float;

    explicit cublas_products(const queue &on)
        : on(on), library(on),
          make_up(1 + measure_shortfall(on, CHUNK, [&](const auto &probe) { library.multiply(probe); })) {}
    void next_batch() { library.next_batch(); }

    split_sums sums(float *scratch, const split_rows &in, const device_linear<split> &linear, int rows) {
        const auto &[weight, bias, rounded_bias, outputs, inputs] = linear;
        const int chunk = chunk_width(inputs);
        for (int first = 0; first < inputs; first += chunk) {
            const matrix_view both_parts = {in.chunks + 2 * first, 2 * inputs};
            const matrix_view twice = {weight.chunks + 2 * first, 2 * inputs};
            const product_kind kind = {.outputs = outputs, .inputs = 2 * chunk, .adds = first > 0};
            library.multiply({kind, rows, scratch, both_parts, twice, nullptr, make_up});
            if (!weight.lows) continue;
            const matrix_view highs = {both_parts.first + chunk, both_parts.pitch};
            const product_kind correction = {.outputs = outputs, .inputs = chunk, .adds = true};
            library.multiply({correction, rows, scratch, highs, {weight.lows + first, inputs}});
        }
        return {scratch, in.units, weight.units, bias, outputs};
    }

    void multiply(float *out, float *scratch, const split_rows &in, const device_linear<split> &linear, int rows,
                  bool add) {
        complete_sums(on, out, sums(scratch, in, linear, rows), rows, add);
    }

  private:
    queue on;
    cublas library;
    // Truncation leaves a chunk's sum short by about a millionth. That is most of its error, and unlike the rest it
    // would add up from product to product.
    float make_up;
};
