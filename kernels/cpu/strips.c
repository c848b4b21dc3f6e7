// A row's piece of a slice is too short for the processor's own prefetcher, and comes from main memory.
#include "kernels/cpu/strips.h"

#include "base/vectorised.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

enum { HALF_STRIP = STRIP / 2, ROWS_AHEAD = 4, PREFETCH_TO_L2 = 2 };

typedef struct {
    const affine *layer;
    size_t row;
} feature_place;

int strip_count(strip_source from) {
    const int features = from.layer->weight.rows * (from.up ? 2 : 1);
    assert(features % STRIP == 0);
    return features / STRIP;
}

static feature_place place_of(strip_source from, int index, int feature) {
    if (!from.up) return (feature_place){from.layer, index * STRIP + feature};
    return (feature_place){feature < HALF_STRIP ? from.layer : from.up, index * HALF_STRIP + feature % HALF_STRIP};
}

static const char *value_at(const tensor *from, size_t row, size_t column) {
    return (const char *)from->data + values_bytes(from->type, row * from->columns + column);
}

void strip_bias(float bias[STRIP], strip_source from, int index) {
    for (int feature = 0; feature < STRIP; feature += HALF_STRIP) {
        const feature_place place = place_of(from, index, feature);
        const tensor *vector = &place.layer->bias;
        if (vector->data)
            values_widen(bias + feature, value_at(vector, 0, place.row), vector->type, HALF_STRIP);
        else
            memset(bias + feature, 0, HALF_STRIP * sizeof *bias);
    }
}

VECTORISED static void copy_steps(line *out, const char *rows, size_t stride, int steps) {
    typedef float any_line __attribute__((vector_size(sizeof(line)), aligned(1), may_alias));
    for (int step = 0; step < steps; step++, out += STRIP, rows += sizeof(line))
        for (int row = 0; row < LANES; row++) {
            __builtin_prefetch(rows + (row + LANES) * stride, 0, PREFETCH_TO_L2);
            *(any_line *)&out[row] = *(const any_line *)(rows + row * stride);
        }
}

// For LANES features. Returns how many parts they need.
static int convert_steps(strip out, int first_feature, const isa *kernels, const tensor *weight, const char *rows,
                         int values, widened_weights *scratch) {
    const size_t stride = values_bytes(weight->type, weight->columns), bytes = values_bytes(weight->type, values);
    const int padded = whole_steps(kernels, values);
    for (int row = 0; row < LANES; row++, rows += stride) {
        float *floats = (float *)scratch->features[row];
        for (size_t i = 0; i < bytes; i += sizeof(line)) __builtin_prefetch(rows + ROWS_AHEAD * stride + i);
        values_widen(floats, rows, weight->type, values);
        memset(floats + values, 0, (padded - values) * sizeof *floats);
    }
    return kernels->pack_weights(out,
                                 &(weight_rows){scratch, sizeof scratch->features[0], first_feature, LANES, 0, padded});
}

int strip_pack(packed_strip *out, const isa *kernels, strip_source from, int index, int first_value, int values,
               widened_weights *scratch) {
    // A copy writes only the first part, so it must serve for the whole strip.
    const value_type native = kernels->step_values == LANES ? TYPE_F32 : TYPE_BF16;
    const bool copies = from.layer->weight.type == native && (!from.up || from.up->weight.type == native) &&
                        values == whole_steps(kernels, values);
    int parts = 1;
    for (int feature = 0; feature < STRIP; feature += LANES) {
        const feature_place place = place_of(from, index, feature);
        const tensor *weight = &place.layer->weight;
        const char *rows = value_at(weight, place.row, first_value);
        if (copies) {
            copy_steps(out->parts[0] + feature, rows, values_bytes(native, weight->columns),
                       values / kernels->step_values);
        } else {
            const int needed = convert_steps(strip_of(out), feature, kernels, weight, rows, values, scratch);
            parts = MAX(parts, needed);
        }
    }
    return parts;
}
