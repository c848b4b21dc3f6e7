// The micro-kernel for AMX. Four tiles hold the sums of 32 features by two panels, and four hold operands.
// The file that includes this supplies the tile instructions, so that tests can run it on any processor.
#pragma once
#include "kernels/cpu/isa.h"

// The instructions take only literal numbers.
#define SUMS_00 0
#define SUMS_01 1
#define SUMS_10 2
#define SUMS_11 3
#define WEIGHTS_0 4
#define WEIGHTS_1 5
#define PANEL_0 6
#define PANEL_1 7

enum { TILE_FEATURES = 2 * LANES };

TARGET static inline __attribute__((always_inline)) void multiply_tiles(const strip_product *product, int feature,
                                                                        bool pair) {
    const strip_product p = *product;
    line *sums_0 = p.sums + feature, *sums_1 = sums_0 + p.sums_stride;
    if (p.add) {
        TILE_LOAD(SUMS_00, sums_0);
        TILE_LOAD(SUMS_10, sums_0 + LANES);
        if (pair) TILE_LOAD(SUMS_01, sums_1);
        if (pair) TILE_LOAD(SUMS_11, sums_1 + LANES);
    } else {
        TILE_ZERO(SUMS_00);
        TILE_ZERO(SUMS_10);
        TILE_ZERO(SUMS_01);
        TILE_ZERO(SUMS_11);
    }

    for (int step = 0; step < p.steps; step++) {
        for (int part = 0; part < p.weight_parts; part++) {
            const line *weights = p.weights.lines + part * p.weights.part_lines + step * STRIP + feature;
            const line *panel = p.panel + step * p.panel_parts * LANES;
            TILE_STREAM(WEIGHTS_0, weights);
            // The products of two small parts are below float32's last bit.
            for (int other = 0; other < p.panel_parts - part; other++, panel += LANES) {
                TILE_LOAD(PANEL_0, panel);
                TILE_MULTIPLY(SUMS_00, WEIGHTS_0, PANEL_0);
                if (other == 0) TILE_STREAM(WEIGHTS_1, weights + LANES);
                TILE_MULTIPLY(SUMS_10, WEIGHTS_1, PANEL_0);
                if (!pair) continue;
                TILE_LOAD(PANEL_1, panel + p.panel_stride);
                TILE_MULTIPLY(SUMS_01, WEIGHTS_0, PANEL_1);
                TILE_MULTIPLY(SUMS_11, WEIGHTS_1, PANEL_1);
            }
        }
    }

    TILE_STORE(SUMS_00, sums_0);
    TILE_STORE(SUMS_10, sums_0 + LANES);
    if (pair) TILE_STORE(SUMS_01, sums_1);
    if (pair) TILE_STORE(SUMS_11, sums_1 + LANES);
}

TARGET static inline void tile_multiply(const strip_product *product) {
    for (int feature = 0; feature < STRIP; feature += TILE_FEATURES)
        if (product->panels == PANEL_PAIR)
            multiply_tiles(product, feature, true);
        else
            multiply_tiles(product, feature, false);
}
