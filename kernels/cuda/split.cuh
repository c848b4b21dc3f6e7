// Float32 on tensor cores. A value is split into two FP16 parts: value = (high + low) * unit.
//
// The unit is a power of two, one for each row, that puts the row's peak just under FP16's limit. So the range is
// float32's, and a value is kept to 2^-22 of itself or to 2^-39 of the peak, whichever is more.
#pragma once
#include "kernels/cuda/device.cuh"

#include <cuda/std/bit>

// Stands where `half` would, as the type of a product's operands.
struct split;

// Tensor cores truncate as they add, so their error grows in proportion to a sum's length. A product therefore goes
// chunk by chunk, and float32 adds the chunks.
constexpr int CHUNK = 1024;
__host__ __device__ constexpr int chunk_width(int width) { return width % CHUNK ? width : CHUNK; }

// peak / unit is at least half of this, and less than all of it.
constexpr float PEAK_IN_UNITS = 0x1p15f;
__host__ DEVICE float unit_for(float peak) {
    const int exponent = cuda::std::bit_cast<int>(peak) >> 23;
    return cuda::std::bit_cast<float>(max(exponent - 14, 1) << 23);
}

// Exact, and without a division.
DEVICE float inverse_of_unit(float unit) { return __int_as_float((254 << 23) - __float_as_int(unit)); }

template <int N> struct parts {
    run<N> high, low;

    DEVICE explicit parts(const run<N> &values, float unit = 1) {
        const float scale = inverse_of_unit(unit);
#pragma unroll
        for (int i = 0; i < N; i += 2) {
            const float2 scaled = {values[i] * scale, values[i + 1] * scale};
            const float2 rounded = __half22float2(__float22half2_rn(scaled));
            high[i] = scaled.x; // rounded as it is stored
            high[i + 1] = scaled.y;
            low[i] = scaled.x - rounded.x;
            low[i + 1] = scaled.y - rounded.y;
        }
    }
};

// A product's input. Each chunk of a row holds its low parts and then its high parts: the small terms come first in
// the sum, where truncation does not lose them.
struct split_rows {
    half *chunks; // [rows, 2 * width]
    float *units; // [rows]
};

// A product's weights. Each chunk of a row holds its high parts twice, to meet both parts of the input.
struct split_matrix {
    half *chunks; // [outputs, 2 * inputs]
    half *lows;   // [outputs, inputs]; null for weights that came in 16 bits, which have none
    float *units; // [outputs]
};

// Where a column lies in the first half of its chunk.
__host__ __device__ constexpr int chunk_offset(int column, int width) {
    return column + column / chunk_width(width) * chunk_width(width);
}
