// A task is some panels by some strips. It goes through the depth a slice at a time: it packs that slice of its weights
// from the mapped file into the L2 cache, and runs each pair of panels past them. Each sum is added up in the same
// order however the tasks are cut, so they are cut to suit the batch and the threads.
#include "kernels/cpu/product.h"

#include "kernels/cpu/rows.h"
#include "kernels/cpu/strips.h"

#include <assert.h>
#include <math.h>
#include <sys/param.h>

// What a task pays to fetch a panel and to pack a strip, where multiplying the two costs 1.
static const double PANEL_FETCH = 0.7, STRIP_FETCH = 6;
// In tasks. Cores differ, or share their units with another thread.
static const double SLOWEST_THREAD_LAG = 3;

typedef struct product product;
struct product {
    product_input in;
    strip_source weights;
    void (*finish)(const product *job, int panel, int strip_index, line *sums, const float *bias);
    line *out;
    const attention_inputs *heads;
    const line *turns;
    float head_gains[2][HEAD_WIDTH], epsilon;
    int strips, task_strips, spans;
};

typedef struct {
    line sums[MOST_PANELS / PANEL_PAIR * MOST_STRIPS][PANEL_PAIR][STRIP];
    packed_strip strips[MOST_STRIPS];
    widened_weights widened;
    float bias[MOST_STRIPS][STRIP];
} product_scratch;
static_assert(sizeof(product_scratch) <= SCRATCH_LINES * sizeof(line), "fits a thread's scratch");

typedef struct {
    int first_panel, end_panel, first_strip;
} task_place;

// Spans are cut between pairs of panels.
static int span_start(const product *job, int span) {
    const long pairs = divide_up(job->in.panels, PANEL_PAIR);
    return MIN(job->in.panels, (int)(span * pairs / job->spans) * PANEL_PAIR);
}

static void multiply_slice(const product *job, task_place at, int first_value, product_scratch *scratch) {
    const isa *kernels = job->in.cores->kernels;
    const int depth = job->weights.layer->weight.columns, values = MIN(slice_values(kernels), depth - first_value);
    int weight_parts[MOST_STRIPS] = {0};
    for (int i = 0; i < job->task_strips; i++)
        weight_parts[i] = strip_pack(&scratch->strips[i], kernels, job->weights, at.first_strip + i, first_value,
                                     values, &scratch->widened);

    strip_product block = {
        .sums_stride = STRIP,
        .panel_stride = packed_lines(kernels, depth),
        .panel_parts = kernels->parts,
        .steps = divide_up(values, kernels->step_values),
        .add = first_value > 0,
    };
    for (int panel = at.first_panel, slot = 0; panel < at.end_panel; panel += PANEL_PAIR) {
        block.panel = job->in.lines + panel * block.panel_stride + packed_lines(kernels, first_value);
        block.panels = MIN(PANEL_PAIR, at.end_panel - panel);
        for (int i = 0; i < job->task_strips; i++, slot++) {
            block.sums = (line *)scratch->sums[slot];
            block.weights = strip_of(&scratch->strips[i]);
            block.weight_parts = weight_parts[i];
            kernels->multiply(&block);
            if (first_value + values < depth) continue;
            for (int j = 0; j < block.panels; j++) {
                const row_mask followers = followers_in(job->in.followers, panel + j);
                if (followers) kernels->add_leader(scratch->sums[slot][j], STRIP, followers);
                job->finish(job, panel + j, at.first_strip + i, scratch->sums[slot][j], scratch->bias[i]);
            }
        }
    }
}

// Neighbouring tasks share their panels.
static void multiply_task(const void *context, int index, line *memory) {
    const product *job = context;
    product_scratch *scratch = (product_scratch *)memory;
    const int tasks_a_span = job->strips / job->task_strips, span = index / tasks_a_span;
    const task_place at = {span_start(job, span), span_start(job, span + 1), index % tasks_a_span * job->task_strips};
    for (int i = 0; i < job->task_strips; i++) strip_bias(scratch->bias[i], job->weights, at.first_strip + i);
    for (int first = 0; first < job->weights.layer->weight.columns; first += slice_values(job->in.cores->kernels))
        multiply_slice(job, at, first, scratch);
}

// Takes the cut that should end soonest. Large tasks fetch less for each product, but must share out evenly.
static void cut_into_tasks(product *job) {
    const isa *kernels = job->in.cores->kernels;
    const int threads = job->in.cores->threads, pairs = divide_up(job->in.panels, PANEL_PAIR);
    const int fewest_spans = divide_up(pairs, kernels->most_panels / PANEL_PAIR);
    double best = INFINITY;
    job->task_strips = 1;
    for (int strips = 1; strips <= kernels->most_strips && job->strips % strips == 0; strips *= 2)
        for (int spans = fewest_spans; spans <= MIN(pairs, fewest_spans + threads); spans++) {
            const int panels = divide_up(pairs, spans) * PANEL_PAIR;
            const double task = panels * strips + panels * PANEL_FETCH + strips * STRIP_FETCH;
            const double time = task * (divide_up(spans * (job->strips / strips), threads) + SLOWEST_THREAD_LAG);
            if (time >= best) continue;
            best = time;
            job->task_strips = strips;
            job->spans = spans;
        }
}

static void run(product *job) {
    job->strips = strip_count(job->weights);
    cut_into_tasks(job);
    team_run_products(job->in.cores, job->spans * (job->strips / job->task_strips), multiply_task, job);
}

static line *out_strip(const product *job, size_t panel, int strip_index) {
    return job->out + (panel * job->strips + strip_index) * STRIP;
}

static void store_sums(const product *job, int panel, int strip_index, line *sums, const float *bias) {
    panel_add_bias(out_strip(job, panel, strip_index), sums, bias, STRIP);
}

static void add_sums(const product *job, int panel, int strip_index, line *sums, const float *bias) {
    panel_accumulate(out_strip(job, panel, strip_index), sums, bias, STRIP);
}

static void gate_sums(const product *job, int panel, int strip_index, line *sums, const float *bias) {
    const isa *kernels = job->in.cores->kernels;
    kernels->pack_swiglu(job->out + ((size_t)panel * job->strips + strip_index) * packed_lines(kernels, STRIP / 2),
                         sums, bias);
}

static void rotate_sums(const product *job, int panel, int strip_index, line *sums, const float *bias) {
    static_assert((int)STRIP == HEAD_WIDTH, "a strip is a head");
    const head_role role = strip_index / HEADS;
    panel_add_bias(sums, sums, bias, STRIP);
    if (role != HEAD_VALUE)
        panel_norm_and_rotate(sums, job->head_gains[role], job->epsilon, job->turns + (size_t)panel * HEAD_WIDTH);
    attention_store(job->heads, role, strip_index % HEADS, panel, sums);
}

void cpu_project(line *out, product_input in, const affine *layer) {
    run(&(product){.in = in, .weights = {layer, NULL}, .finish = store_sums, .out = out});
}

void cpu_project_and_add(line *out, product_input in, const affine *layer) {
    run(&(product){.in = in, .weights = {layer, NULL}, .finish = add_sums, .out = out});
}

void cpu_project_gated(line *out, product_input in, const affine *gate, const affine *up) {
    run(&(product){.in = in, .weights = {gate, up}, .finish = gate_sums, .out = out});
}

void cpu_project_qkv(const attention_inputs *out, product_input in, const line *turns, const block_weights *block,
                     float epsilon) {
    product job = {.in = in,
                   .weights = {&block->qkv, NULL},
                   .finish = rotate_sums,
                   .heads = out,
                   .turns = turns,
                   .epsilon = epsilon};
    values_widen(job.head_gains[HEAD_QUERY], block->q_norm.data, block->q_norm.type, HEAD_WIDTH);
    values_widen(job.head_gains[HEAD_KEY], block->k_norm.data, block->k_norm.type, HEAD_WIDTH);
    for (int i = 0; i < HEAD_WIDTH; i++) job.head_gains[HEAD_QUERY][i] *= QUERY_SCALE;
    run(&job);
}
