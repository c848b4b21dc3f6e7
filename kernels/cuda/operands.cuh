// How kernels write a product's operands and read its sums, in either precision: T is half or split.
#pragma once
#include "kernels/cuda/split.cuh"

template <class T> constexpr bool IS_SPLIT = std::is_same_v<T, split>;
template <class T> using input_rows = std::conditional_t<IS_SPLIT<T>, split_rows, half *>;
template <class T> using weight_matrix = std::conditional_t<IS_SPLIT<T>, split_matrix, half *>;

// open_row(matrix, index, width, peak) gives a row's writer. All of the row's threads call it together, since `peak`,
// which returns the row's largest magnitude, may be a reduction. Only split operands ask for it.

struct half_row {
    half *values;

    template <int N> DEVICE void store(int column, const run<N> &given) const { given.store(values + column); }
};

template <class Peak> DEVICE half_row open_row(half *matrix, size_t index, int width, Peak) {
    return {matrix + index * width};
}

struct split_input_row {
    half *chunks;
    int width;
    float unit;

    template <int N> DEVICE void store(int column, const run<N> &given) const {
        const parts<N> of(given, unit);
        of.low.store(chunks + chunk_offset(column, width));
        of.high.store(chunks + chunk_offset(column, width) + chunk_width(width));
    }
};

template <class Peak> DEVICE split_input_row open_row(const split_rows &matrix, size_t index, int width, Peak peak) {
    const float unit = unit_for(peak());
    if (threadIdx.x % WARP == 0) matrix.units[index] = unit;
    return {matrix.chunks + index * 2 * width, width, unit};
}

struct split_weight_row {
    half *chunks, *lows;
    int width;
    float unit;

    template <int N> DEVICE void store(int column, const run<N> &given) const {
        const parts<N> of(given, unit);
        of.high.store(chunks + chunk_offset(column, width));
        of.high.store(chunks + chunk_offset(column, width) + chunk_width(width));
        if (lows) of.low.store(lows + column);
    }
};

template <class Peak> DEVICE split_weight_row open_row(const split_matrix &matrix, size_t index, int width, Peak peak) {
    const split_input_row row = open_row(split_rows{matrix.chunks, matrix.units}, index, width, peak);
    return {row.chunks, matrix.lows ? matrix.lows + index * width : nullptr, width, row.unit};
}

// A product's sums as cuBLAS leaves them.

struct half_sums {
    const half *values;
    int width;

    DEVICE run<8> load(size_t row, int column) const { return run<8>::load(values + row * width + column); }
};

// Loading gives them their units and bias.
struct split_sums {
    const float *values, *row_units, *column_units, *bias;
    int width;

    DEVICE run<8> load(size_t row, int column) const {
        auto sums = run<8>::load(values + row * width + column);
        const auto units = run<8>::load(column_units + column), terms = run<8>::load(bias + column);
#pragma unroll
        for (int i = 0; i < 8; i++) sums[i] = fmaf(sums[i] * row_units[row], units[i], terms[i]);
        return sums;
    }
};

// What an RMSNorm needs: out = x / sqrt(mean(x^2) + epsilon) * gain
struct norm_weights {
    float *gain;
    float epsilon;
};

// Attention's input.

struct half_qkv {
    half *values; // [rows, QKV_WIDTH]. v is BF16 in the images that take the bounded softmax
    bool scores_are_bounded;
};

// Keys cannot have a unit each, as attention sums over them. A norm bounds q, k and v, so the weights fix their units.
// Those of q and k multiply to 1: of a score only the absolute error counts, and that is small enough unscaled.
struct split_qkv {
    half *values; // [rows, 2, QKV_WIDTH]: the high parts, and the low
    float units[3];
};
