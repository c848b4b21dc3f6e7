// The kernels that are compiled once for each instruction set and number format, and the choice among them.
#pragma once
#include "kernels/cpu/layout.h"
#include "kernels/kernels.h"

// sums [panels][STRIP] = or += a strip of weights times one or two packed panels
typedef struct {
    line *sums;
    const line *panel;
    size_t sums_stride, panel_stride; // from the first panel to the second
    strip weights;
    int panels, panel_parts, weight_parts, steps;
    bool add;
} strip_product;

// Rows of floats, and where they go in a strip. `first_value` and `values` are multiples of LANES.
typedef struct {
    const void *start;
    size_t stride; // in bytes
    int first_feature, features, first_value, values;
} weight_rows;

// One panel of queries, part of the way through its keys.
typedef struct {
    line weighted[HEAD_WIDTH]; // the sum of 2^(score - maximum) v
    line total;                // the sum of 2^(score - maximum)
    line maximum;
} running_softmax;

// A product takes a slice of its depth at a time, so that a pair of panels stays in the L1 cache.
enum { SLICE_STEPS = 16, MOST_STRIPS = 4, MOST_PANELS = 32 };

// Counts of lines to pack are multiples of step_values.
typedef struct {
    const char *name;
    precision arithmetic;
    int step_values; // LANES floats, or twice as many BF16
    int parts;
    // Of one task, whose slices of weights and whose sums stay in the L2 cache. Both are powers of two.
    int most_strips, most_panels;

    void (*multiply)(const strip_product *product);
    // If not NULL, a thread calls these around its calls of `multiply`.
    void (*claim_registers)(void);
    void (*release_registers)(void);

    // Takes floats. Returns how many parts are not all zeros.
    int (*pack_weights)(strip out, const weight_rows *in);
    void (*pack_panel)(line *out, const line *in, int count, row_mask followers);
    // Packs silu(min(gate + its bias, limit)) * clamp(up + its bias, -limit, limit), from STRIP / 2 of each in turn.
    void (*pack_swiglu)(line *out, const line *sums, const float *bias);
    // Packs 2^(score - maximum) for whole cells of keys, and zeros to the end of the step, and updates the state.
    void (*pack_softmax)(line *out, const line *scores, int keys, running_softmax *state);

    // The rest are NULL in exact precision, where no row follows. Each takes `count` lines of floats.
    row_mask (*find_followers)(const line *values, int count);
    void (*add_leader)(line *sums, int count, row_mask followers);
    // Rounds `rows` up or down, past a threshold that varies with the row's place in its image.
    void (*dither)(line *values, int count, int first_row, row_mask rows);
    // Leaves what packing them would lose.
    void (*keep_remainders)(line *values, int count);
} isa;

static inline int slice_values(const isa *kernels) { return SLICE_STEPS * kernels->step_values; }

static inline int whole_steps(const isa *kernels, int values) {
    return divide_up(values, kernels->step_values) * kernels->step_values;
}

static inline size_t packed_lines(const isa *kernels, int values) {
    return (size_t)divide_up(values, kernels->step_values) * kernels->parts * LANES;
}

// Those that this processor can run, the fastest first, and then NULL. For AMX, this asks Linux to let the process
// use the tile registers.
enum { MAX_ISAS = 8 };
void isa_list(const isa *usable[MAX_ISAS]);

// The fastest of that arithmetic, or else the fastest exact one.
const isa *isa_choose(precision arithmetic);
