// Each task makes one panel as floats in its scratch memory, and packs it.
#include "kernels/cpu/operands.h"

#include "kernels/cpu/rows.h"

#include <assert.h>
#include <string.h>

static_assert(OUT_WIDTH + WIDTH <= SCRATCH_LINES && 3 * PATCH_VALUES <= SCRATCH_LINES, "fit a thread's scratch");
static_assert(OUT_WIDTH == CELL_PATCHES * WIDTH, "a token takes the room of its patches");

typedef struct {
    packed_room out;
    line *turns;
    const isa *kernels;
    const panel_map *map;
    activations in;
    const float *gain, *bias;
    float epsilon;
} packing;

// Fills `floats` with zeros to the end of the last step.
static void pack(const packing *job, int panel, line *floats, int width) {
    const int padded = whole_steps(job->kernels, width);
    memset(floats + width, 0, (padded - width) * sizeof *floats);
    if (job->out.followers) job->out.followers[panel] = job->kernels->find_followers(floats, width);
    job->kernels->pack_panel(job->out.lines + panel * packed_lines(job->kernels, width), floats, padded,
                             followers_in(job->out.followers, panel));
}

static product_input run(const team *cores, int panels, team_task *task, packing job) {
    job.kernels = cores->kernels;
    team_run(cores, panels, task, &job);
    return (product_input){cores, job.out.lines, panels, job.out.followers};
}

static const float *widened(float *out, const tensor *vector) {
    values_widen(out, vector->data, vector->type, vector->columns);
    return out;
}

static void patches_task(const void *context, int panel, line *scratch) {
    const packing *job = context;
    const panel_place *place = &job->map->places[panel];
    const canvas *pixels = &place->image->pixels;
    float *rows = (float *)(scratch + 2 * PATCH_VALUES);
    memset(rows, 0, PATCH_VALUES * sizeof(line));
    canvas_to_some_patches(rows, pixels, place->first_row, place->rows);
    panel_from_rows(scratch, rows, PATCH_VALUES);
    pack(job, panel, scratch, PATCH_VALUES);
    for (int lane = 0; lane < LANES; lane++)
        panel_set_turns(job->turns + (size_t)panel * HEAD_WIDTH, lane, patch_place_of(pixels, place->first_row + lane));
}

product_input cpu_pack_patches(packed_room out, line *turns, const team *cores, const panel_map *map) {
    return run(cores, map->panels, patches_task, (packing){.out = out, .turns = turns, .map = map});
}

static void norm_panel(line *out, const packing *job, size_t panel) {
    panel_rms_norm(out, job->in.lines + panel * WIDTH, job->gain, job->epsilon, WIDTH);
}

static void normed_task(const void *context, int panel, line *scratch) {
    norm_panel(scratch, context, panel);
    pack(context, panel, scratch, WIDTH);
}

product_input cpu_pack_normed(packed_room out, const team *cores, activations x, const tensor *gain, float epsilon) {
    float gains[WIDTH];
    return run(cores, x.panels, normed_task,
               (packing){.out = out, .in = x, .gain = widened(gains, gain), .epsilon = epsilon});
}

static void cells_task(const void *context, int panel, line *tokens) {
    const packing *job = context;
    line *normed = tokens + OUT_WIDTH;
    memset(tokens, 0, OUT_WIDTH * sizeof *tokens);
    const panel_span patches = job->map->merged[panel];
    for (int i = 0; i < patches.panels; i++) {
        norm_panel(normed, job, patches.first_panel + i);
        // In the convolution's weights the patch varies faster than the channel.
        for (int channel = 0; channel < WIDTH; channel++)
            for (int row = 0; row < LANES; row++)
                tokens[channel * CELL_PATCHES + row % CELL_PATCHES].lanes[(i * LANES + row) / CELL_PATCHES] =
                    normed[channel].lanes[row];
    }
    pack(job, panel, tokens, OUT_WIDTH);
}

product_input cpu_pack_cells(packed_room out, const team *cores, const line *x, const panel_map *map,
                             const tensor *gain, float epsilon) {
    float gains[WIDTH];
    return run(
        cores, map->token_panels, cells_task,
        (packing){.out = out, .map = map, .in = {x, map->panels}, .gain = widened(gains, gain), .epsilon = epsilon});
}

static void tokens_task(const void *context, int panel, line *scratch) {
    const packing *job = context;
    memcpy(scratch, job->in.lines + (size_t)panel * OUT_WIDTH, OUT_WIDTH * sizeof *scratch);
    if (job->gain) panel_layer_norm_gelu(scratch, job->gain, job->bias, OUT_WIDTH);
    pack(job, panel, scratch, OUT_WIDTH);
}

product_input cpu_pack_tokens(packed_room out, const team *cores, activations y, const affine *norm) {
    float gains[OUT_WIDTH], biases[OUT_WIDTH];
    packing job = {.out = out, .in = y};
    if (norm) {
        job.gain = widened(gains, &norm->weight);
        job.bias = widened(biases, &norm->bias);
    }
    return run(cores, y.panels, tokens_task, job);
}
