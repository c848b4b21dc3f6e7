// Tiled products. A thread widens a panel of weights straight from the mapped file, and hands it to OpenBLAS while it
// is in the cache. So nothing is converted at the start, and no float32 copy of the weights exists.
#include "kernels/cpu/product.h"

#include "kernels/cpu/blas.h"
#include "kernels/cpu/rows.h"

#include <assert.h>
#include <string.h>

enum {
    TILE_ROWS = 512,    // a panel is widened once for this many rows
    TILE_COLUMNS = 128, // 256 is 3% faster on one core, but leaves a small image too few tiles for many
    PANEL_DEPTH = 512,  // 256 KB, which stays in L2
    PREFETCH_COLUMNS = 4,
    CACHE_LINE = 64,
    TILE_FLOATS = TILE_ROWS * TILE_COLUMNS,
};
static_assert(2 * TILE_FLOATS + TILE_COLUMNS * PANEL_DEPTH <= SCRATCH_FLOATS, "two tiles and a panel");
static_assert(TILE_COLUMNS % HEAD_WIDTH == 0 && WIDTH % TILE_COLUMNS == 0, "a tile holds whole heads of q, k or v");
static_assert(PANEL_DEPTH % Q8_VALUES == 0, "a panel holds whole blocks");

typedef struct {
    float *out;
    const float *in;
    const affine *layer, *up;
    const float *turns;
    float head_gains[2][HEAD_WIDTH];
    int batch_rows;
} product;

static void widen_part(float *out, const tensor *from, size_t first, int count) {
    values_widen(out, (const char *)from->data + values_bytes(from->type, first), from->type, count);
}

// The pieces are too short for the processor's own prefetcher, and come from main memory.
static void widen_panel(float *panel, const tensor *weight, size_t first, int depth) {
    const size_t stride = values_bytes(weight->type, weight->columns), bytes = values_bytes(weight->type, depth);
    const char *piece = (const char *)weight->data + values_bytes(weight->type, first);
    for (int column = 0; column < TILE_COLUMNS; column++, piece += stride, panel += depth) {
        if (column + PREFETCH_COLUMNS < TILE_COLUMNS)
            for (size_t i = 0; i < bytes; i += CACHE_LINE) __builtin_prefetch(piece + PREFETCH_COLUMNS * stride + i);
        values_widen(panel, piece, weight->type, depth);
    }
}

// sums [at.rows.rows, TILE_COLUMNS] = one tile of in W + b. The panel lies after the sums.
static void multiply_tile(float *sums, const float *in, const affine *layer, tile at) {
    const int inner = layer->weight.columns;
    const size_t first_column = (size_t)at.part * TILE_COLUMNS;
    float *panel = sums + TILE_FLOATS;

    if (layer->bias.data) {
        widen_part(panel, &layer->bias, first_column, TILE_COLUMNS);
        for (size_t row = 0; row < (size_t)at.rows.rows; row++)
            memcpy(sums + row * TILE_COLUMNS, panel, TILE_COLUMNS * sizeof *sums);
    }
    in += (size_t)at.rows.first_row * inner;
    for (int k = 0; k < inner; k += PANEL_DEPTH) {
        const int depth = inner - k < PANEL_DEPTH ? inner - k : PANEL_DEPTH;
        widen_panel(panel, &layer->weight, first_column * inner + k, depth);
        blas_multiply(sums, k > 0 || layer->bias.data, (operand){in + k, inner, CblasNoTrans},
                      (operand){panel, depth, CblasTrans}, at.rows.rows, TILE_COLUMNS, depth);
    }
}

static float *out_row(const product *job, tile at, size_t row) {
    return job->out + (at.rows.first_row + row) * job->layer->weight.rows + (size_t)at.part * TILE_COLUMNS;
}

static void store_tile(const void *context, tile at, float *sums) {
    const product *job = context;
    multiply_tile(sums, job->in, job->layer, at);
    for (size_t row = 0; row < (size_t)at.rows.rows; row++)
        memcpy(out_row(job, at, row), sums + row * TILE_COLUMNS, TILE_COLUMNS * sizeof *sums);
}

static void add_tile(const void *context, tile at, float *sums) {
    const product *job = context;
    multiply_tile(sums, job->in, job->layer, at);
    for (size_t row = 0; row < (size_t)at.rows.rows; row++)
        row_add(out_row(job, at, row), sums + row * TILE_COLUMNS, TILE_COLUMNS);
}

static void gate_tile(const void *context, tile at, float *scratch) {
    const product *job = context;
    float *gate = scratch, *up = scratch + TILE_FLOATS;
    multiply_tile(gate, job->in, job->layer, at);
    multiply_tile(up, job->in, job->up, at);
    for (size_t row = 0; row < (size_t)at.rows.rows; row++)
        row_swiglu(out_row(job, at, row), gate + row * TILE_COLUMNS, up + row * TILE_COLUMNS, TILE_COLUMNS);
}

static void rotate_tile(const void *context, tile at, float *sums) {
    const product *job = context;
    multiply_tile(sums, job->in, job->layer, at);
    for (int column = 0; column < TILE_COLUMNS; column += HEAD_WIDTH) {
        const size_t head = (at.part * TILE_COLUMNS + column) / HEAD_WIDTH, kind = head / HEADS; // q, k or v
        for (size_t row = 0; row < (size_t)at.rows.rows; row++) {
            const size_t batch_row = at.rows.first_row + row;
            const float *in = sums + row * TILE_COLUMNS + column;
            float *out = job->out + (head * job->batch_rows + batch_row) * HEAD_WIDTH;
            if (kind < 2)
                row_norm_and_rotate(out, in, job->head_gains[kind], job->turns + batch_row * HEAD_WIDTH);
            else
                memcpy(out, in, HEAD_WIDTH * sizeof *out);
        }
    }
}

static void run(void (*task)(const void *, tile, float *), const product *job, row_set rows) {
    assert(job->layer->weight.rows % TILE_COLUMNS == 0);
    const tiling tiles = {rows.batch, rows.patches_per_row, TILE_ROWS, job->layer->weight.rows / TILE_COLUMNS};
    team_run(rows.crew, tiles, task, job);
}

void cpu_project(float *out, const float *in, const affine *layer, row_set rows) {
    run(store_tile, &(product){.out = out, .in = in, .layer = layer}, rows);
}

void cpu_project_and_add(float *out, const float *in, const affine *layer, row_set rows) {
    run(add_tile, &(product){.out = out, .in = in, .layer = layer}, rows);
}

void cpu_project_gated(float *out, const float *in, const affine *gate, const affine *up, row_set rows) {
    run(gate_tile, &(product){.out = out, .in = in, .layer = gate, .up = up}, rows);
}

void cpu_project_qkv(float *qkv, const float *in, const float *turns, const block_weights *block, row_set rows) {
    product job = {.out = qkv, .in = in, .layer = &block->qkv, .turns = turns, .batch_rows = rows.batch->rows};
    widen_part(job.head_gains[0], &block->q_norm, 0, HEAD_WIDTH);
    widen_part(job.head_gains[1], &block->k_norm, 0, HEAD_WIDTH);
    run(rotate_tile, &job, rows);
}
