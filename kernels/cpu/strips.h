// Weights stay in the mapped file. These pack a small piece of them, of any type, just before it is used.
#pragma once
#include "kernels/cpu/isa.h"

// With `up`, each strip has STRIP / 2 features of `layer` and then the same ones of `up`.
typedef struct {
    const affine *layer, *up;
} strip_source;

typedef struct {
    line parts[MAX_PARTS][SLICE_STEPS * STRIP];
} packed_strip;

typedef struct {
    line features[LANES][2 * SLICE_STEPS];
} widened_weights;

static inline strip strip_of(packed_strip *room) { return (strip){(line *)room, sizeof room->parts[0] / sizeof(line)}; }

int strip_count(strip_source from);

void strip_bias(float bias[STRIP], strip_source from, int index);

// Packs at most a slice of the depth, and zeros to the end of its last step. Returns how many parts it needs.
int strip_pack(packed_strip *out, const isa *kernels, strip_source from, int index, int first_value, int values,
               widened_weights *scratch);
