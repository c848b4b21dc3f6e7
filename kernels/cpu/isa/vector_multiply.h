// The micro-kernel for vector units: a block of sums stays in registers, and each word of the weights is broadcast.
#pragma once
#include <assert.h>

// Every index of the block must become a constant, or its sums would live in memory.
#ifdef __clang__
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

// Checks in the innermost loop would make every sanitized test several times slower. The operands are still checked
// where they are packed, and in the tests' emulation of AMX.
#define UNCHECKED __attribute__((no_sanitize("address", "thread", "undefined")))

enum { LAST_FEATURES = STRIP % BLOCK_FEATURES };
static_assert(LINE_VECTORS % BLOCK_VECTORS == 0 || BLOCK_VECTORS == 2, "blocks fill a panel, or a pair");
static_assert(LAST_FEATURES > 0, "a strip ends with a smaller block");

// `column` counts vectors across the panels.
UNCHECKED INLINE void multiply_block(const strip_product *product, int first_feature, int features, int column,
                                     int vectors) {
    const line *weights = product->weights.lines + first_feature;
    const vector *activations[BLOCK_VECTORS];
    vector *out[BLOCK_VECTORS], sums[BLOCK_FEATURES][BLOCK_VECTORS];
    UNROLLED for (int v = 0; v < vectors; v++) {
        const int panel = (column + v) / LINE_VECTORS, index = (column + v) % LINE_VECTORS;
        activations[v] = &VECTOR(product->panel[panel * product->panel_stride], index);
        out[v] = &VECTOR(product->sums[panel * product->sums_stride + first_feature], index);
        UNROLLED for (int i = 0; i < features; i++) sums[i][v] = splat(0);
    }

    for (int steps = product->steps; steps > 0; steps--, weights += STRIP) {
        _Pragma("GCC unroll 2") for (size_t word = 0; word < LANES; word++) {
            UNROLLED for (int i = 0; i < features; i++) {
                const vector weight = splat(weights[i].lanes[word]);
                UNROLLED for (int v = 0; v < vectors; v++) {
                    sums[i][v] = multiply_words(weight, activations[v][word * LINE_VECTORS], sums[i][v]);
                }
            }
        }
        UNROLLED for (int v = 0; v < vectors; v++) activations[v] += LANES * LINE_VECTORS;
    }

    const bool add = product->add;
    UNROLLED for (int i = 0; i < features; i++) {
        UNROLLED for (int v = 0; v < vectors; v++) {
            if (add) sums[i][v] += out[v][i * LINE_VECTORS];
            out[v][i * LINE_VECTORS] = sums[i][v];
        }
    }
}

UNCHECKED INLINE void multiply_columns(const strip_product *product, int column, int vectors) {
    for (int feature = 0; feature < STRIP - LAST_FEATURES; feature += BLOCK_FEATURES)
        multiply_block(product, feature, BLOCK_FEATURES, column, vectors);
    multiply_block(product, STRIP - LAST_FEATURES, LAST_FEATURES, column, vectors);
}

UNCHECKED TARGET static void vector_multiply(const strip_product *product) {
    const int columns = product->panels * LINE_VECTORS;
    if (columns == 1)
        multiply_columns(product, 0, 1);
    else
        for (int column = 0; column < columns; column += BLOCK_VECTORS)
            multiply_columns(product, column, BLOCK_VECTORS);
}
