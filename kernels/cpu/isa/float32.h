// Operands as floats, where packing is only a copy.
#pragma once
#include "kernels/cpu/isa/exact_power.h"

enum { STEP_VALUES = LANES };

INLINE void pack_pair(line *out, int index, int v, vector first, vector second, row_mask followers) {
    (void)followers;
    VECTOR(out[index], v) = first;
    VECTOR(out[index + 1], v) = second;
}

TARGET static int pack_weights(strip out, const weight_rows *in) {
    const weight_rows from = *in;
    for (int value = 0; value < from.values; value += LANES) {
        line *to = out.lines + (from.first_value + value) / STEP_VALUES * STRIP + from.first_feature;
        const char *row = (const char *)from.start + value * sizeof(float);
        for (int feature = 0; feature < from.features; feature++, row += from.stride)
            for (int v = 0; v < LINE_VECTORS; v++)
                memcpy(&VECTOR(to[feature], v), row + v * VECTOR_BYTES, VECTOR_BYTES);
    }
    return 1;
}

INLINE vector multiply_words(vector weights, vector activations, vector sums) {
    return fused(weights, activations, sums);
}

#include "kernels/cpu/isa/activations.h"
#include "kernels/cpu/isa/vector_multiply.h"

#define FLOAT32_KERNELS PRECISION_EXACT, PACKING_KERNELS, .parts = 1, .multiply = vector_multiply
