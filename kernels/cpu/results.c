// A task stores the rows that come from one panel of patches. That of an image's first panel pools the whole image.
#include "kernels/cpu/results.h"

#include <math.h>

typedef struct {
    embedding *results;
    const panel_map *map;
    const line *values;
    int width, patches_a_row;
} storing;

// `row` counts through all the panels.
static void gather_row(float *out, const storing *job, size_t row) {
    const line *panel = job->values + row / LANES * job->width;
    for (int i = 0; i < job->width; i++) out[i] = panel[i].lanes[row % LANES];
}

static void gather_mean(float *out, const storing *job, size_t first_row, int rows) {
    double sums[OUT_WIDTH] = {0};
    for (int row = 0; row < rows; row++) {
        gather_row(out, job, first_row + row);
        for (int i = 0; i < job->width; i++) sums[i] += out[i];
    }
    for (int i = 0; i < job->width; i++) out[i] = (float)(sums[i] / rows);
}

static void normalize(float *values, int width) {
    double squares = 0;
    for (int i = 0; i < width; i++) squares += (double)values[i] * values[i];
    if (squares == 0) return;
    const double length = sqrt(squares);
    for (int i = 0; i < width; i++) values[i] = (float)(values[i] / length);
}

static void store_row(embedding *result, size_t row, float *values, int width) {
    const value_type type = result->form.type;
    void *out = (char *)result->values + row * values_bytes(type, width);
    if (result->form.normalize) normalize(values, width);
    values_narrow(out, type, values, width);
    values_widen(values, out, type, width);
    int finite = 0;
    for (int i = 0; i < width; i++) finite += isfinite(values[i]) != 0;
    if (finite < width) __atomic_store_n(&result->finite, false, __ATOMIC_RELAXED);
}

static void store_task(const void *context, int panel, line *scratch) {
    const storing *job = context;
    const panel_place *place = &job->map->places[panel];
    embedding *result = &job->results[place->image - job->map->places[0].image];
    const size_t first_row = job->patches_a_row == 1 ? (size_t)panel * LANES : (size_t)place->first_token;
    float *values = (float *)scratch;
    if (!result->form.pool) {
        for (int row = 0; row < place->rows / job->patches_a_row; row++) {
            gather_row(values, job, first_row + row);
            store_row(result, place->first_row / job->patches_a_row + row, values, job->width);
        }
    } else if (place->first_row == 0) {
        gather_mean(values, job, first_row, place->image->rows / job->patches_a_row);
        store_row(result, 0, values, job->width);
    }
}

void cpu_store_results(embedding *results, const team *cores, const panel_map *map, const line *values, bool tokens) {
    const int images = (int)(map->places[map->panels - 1].image - map->places[0].image) + 1;
    for (int i = 0; i < images; i++) results[i].finite = true;
    team_run(cores, map->panels, store_task,
             &(storing){results, map, values, tokens ? OUT_WIDTH : WIDTH, tokens ? CELL_PATCHES : 1});
}
