// Blocked attention with a running softmax. Queries are panels, and keys and values take the place of weights: a strip
// of keys has a key for each feature, and a head's values are one strip whose depth is the keys.
#include "kernels/cpu/attention.h"

#include "kernels/cpu/rows.h"

#include <assert.h>
#include <math.h>
#include <string.h>
#include <sys/param.h>

enum { BLOCK_KEYS = 2 * STRIP }; // their scores and weights stay in the L1 cache

typedef struct {
    line *out;
    const attention_inputs *in;
} attention;

typedef struct {
    running_softmax states[SPAN_PANELS];
    line scores[PANEL_PAIR][BLOCK_KEYS];
    line weights[PANEL_PAIR][BLOCK_KEYS / 2 * MAX_PARTS];
} attention_scratch;
static_assert(sizeof(attention_scratch) <= SCRATCH_LINES * sizeof(line), "fits a thread's scratch");

// A head's queries, keys and values follow each other. LANES of any of them take as many lines as a packed panel.
static size_t head_lines(const isa *kernels, const panel_map *map) {
    return (map->panels + 2 * (size_t)map->keys / LANES) * packed_lines(kernels, HEAD_WIDTH);
}

// The remainders of a head's queries and keys lie where those of a further head would.
static int remainders_of(int head) { return HEADS + head; }

size_t attention_lines(const isa *kernels, const panel_map *map) {
    return (kernels->keep_remainders ? remainders_of(HEADS) : HEADS) * head_lines(kernels, map);
}

static line *queries_at(const attention_inputs *self, int head, size_t panel) {
    const isa *kernels = self->cores->kernels;
    return self->lines + head * head_lines(kernels, self->map) + panel * packed_lines(kernels, HEAD_WIDTH);
}

// For both, `key` is a multiple of STRIP.
static strip keys_at(const attention_inputs *self, int head, int key) {
    return (strip){queries_at(self, head, self->map->panels + key / LANES),
                   (size_t)HEAD_WIDTH / self->cores->kernels->step_values * STRIP};
}

static strip values_at(const attention_inputs *self, int head, int key) {
    const size_t lines_a_key = STRIP / self->cores->kernels->step_values;
    return (strip){keys_at(self, head, self->map->keys).lines + key * lines_a_key, self->map->keys * lines_a_key};
}

static void store_keys(const attention_inputs *self, int head, const panel_place *place, const line *floats) {
    float rows[LANES][HEAD_WIDTH];
    panel_to_rows(rows[0], floats, HEAD_WIDTH);
    const int key = place->image_first_key + place->first_row;
    self->cores->kernels->pack_weights(keys_at(self, head, key - key % STRIP),
                                       &(weight_rows){rows, sizeof rows[0], key % STRIP, LANES, 0, HEAD_WIDTH});
}

static void store_values(const attention_inputs *self, int head, const panel_place *place, const line *floats) {
    static const line ZEROS;
    const isa *kernels = self->cores->kernels;
    const strip values = values_at(self, head, place->image_first_key);
    const int end = place->first_row + LANES;
    kernels->pack_weights(values, &(weight_rows){floats, sizeof(line), 0, HEAD_WIDTH, place->first_row, LANES});
    // The rest of the last step gets weights of zero, but zero times what lay there may be NaN.
    if (end >= place->image->rows && end % kernels->step_values)
        kernels->pack_weights(values, &(weight_rows){&ZEROS, 0, 0, HEAD_WIDTH, end, LANES});
}

static void store_head(const attention_inputs *self, head_role role, int head, int panel, const line *floats) {
    switch (role) {
    case HEAD_QUERY: self->cores->kernels->pack_panel(queries_at(self, head, panel), floats, HEAD_WIDTH, 0); break;
    case HEAD_KEY: store_keys(self, head, &self->map->places[panel], floats); break;
    case HEAD_VALUE: store_values(self, head, &self->map->places[panel], floats); break;
    }
}

void attention_store(const attention_inputs *self, head_role role, int head, int panel, line *floats) {
    const isa *kernels = self->cores->kernels;
    const row_mask followers = followers_in(self->followers, panel);
    // Values are summed across rows, so they cannot follow. But errors that differ from row to row average out.
    if (role == HEAD_VALUE && followers)
        kernels->dither(floats, HEAD_WIDTH, self->map->places[panel].first_row, followers);
    store_head(self, role, head, panel, floats);
    if (role == HEAD_VALUE || !self->splits) return;
    kernels->keep_remainders(floats, HEAD_WIDTH);
    store_head(self, role, remainders_of(head), panel, floats);
}

// Takes one or two panels of queries through one block of keys.
static void attend_block(attention_scratch *scratch, running_softmax *states, const attention_inputs *in, int head,
                         panel_span queries, int first_key, int keys) {
    const isa *kernels = in->cores->kernels;
    strip_product product = {
        .sums_stride = sizeof scratch->scores[0] / sizeof(line),
        .panel_stride = packed_lines(kernels, HEAD_WIDTH),
        .panels = queries.panels,
        .panel_parts = kernels->parts,
        .weight_parts = kernels->parts,
        .steps = HEAD_WIDTH / kernels->step_values,
    };
    for (int key = 0; key < keys; key += STRIP) {
        product.sums = scratch->scores[0] + key;
        // The product of the two remainders is too small to count.
        for (int term = 0; term < (in->splits ? 3 : 1); term++) {
            product.panel = queries_at(in, term == 1 ? remainders_of(head) : head, queries.first_panel);
            product.weights = keys_at(in, term == 2 ? remainders_of(head) : head, first_key + key);
            product.add = term > 0;
            kernels->multiply(&product);
        }
    }

    for (int i = 0; i < queries.panels; i++)
        kernels->pack_softmax(scratch->weights[i], scratch->scores[i], keys, &states[i]);

    product.sums = states->weighted;
    product.sums_stride = sizeof *states / sizeof(line);
    product.panel = scratch->weights[0];
    product.panel_stride = sizeof scratch->weights[0] / sizeof(line);
    product.weights = values_at(in, head, first_key);
    product.steps = divide_up(keys, kernels->step_values);
    product.add = true;
    kernels->multiply(&product);
}

static void attend_span(const void *context, int index, line *memory) {
    const attention *job = context;
    const panel_map *map = job->in->map;
    const isa *kernels = job->in->cores->kernels;
    const int head = index / map->span_count;
    const panel_span span = map->spans[index % map->span_count];
    const panel_place *place = &map->places[span.first_panel];
    attention_scratch *scratch = (attention_scratch *)memory;

    memset(scratch->states, 0, span.panels * sizeof *scratch->states);
    for (int i = 0; i < span.panels; i++)
        for (int lane = 0; lane < LANES; lane++) scratch->states[i].maximum.lanes[lane] = -INFINITY;

    for (int key = 0; key < place->image->rows; key += BLOCK_KEYS)
        for (int i = 0; i < span.panels; i += PANEL_PAIR)
            attend_block(scratch, &scratch->states[i], job->in, head,
                         (panel_span){span.first_panel + i, MIN(PANEL_PAIR, span.panels - i)},
                         place->image_first_key + key, MIN(BLOCK_KEYS, place->image->rows - key));

    for (int i = 0; i < span.panels; i++) {
        running_softmax *state = &scratch->states[i];
        const size_t slot = (size_t)(span.first_panel + i) * HEADS + head;
        panel_divide(state->weighted, &state->total, HEAD_WIDTH);
        kernels->pack_panel(job->out + slot * packed_lines(kernels, HEAD_WIDTH), state->weighted, HEAD_WIDTH,
                            followers_in(job->in->followers, span.first_panel + i));
    }
}

void cpu_attend(line *out, const attention_inputs *in) {
    team_run_products(in->cores, HEADS * in->map->span_count, attend_span, &(attention){out, in});
}
