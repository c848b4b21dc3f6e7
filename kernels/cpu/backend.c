// The CPU back end: its buffers, and the tower's steps in terms of products, attention and row arithmetic.
#include "kernels/cpu/attention.h"
#include "kernels/cpu/blas.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/rows.h"

#include <assert.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

// Enough tiles for a few dozen threads, and still only seconds between one batch's results and the next.
enum { BATCH_TOKENS = 512 };

static_assert(PATCH_VALUES <= HIDDEN && 3 * WIDTH <= HIDDEN && MERGER_HIDDEN <= CELL_PATCHES * HIDDEN, "fit `wide`");
static_assert(OUT_WIDTH == CELL_PATCHES * WIDTH, "a token takes the room of its patches");

typedef struct {
    void *start;
    size_t bytes;
} buffer;

typedef struct {
    backend base;
    const model *weights;
    team crew;
    buffer memory; // holds the team's scratch and the activations
    float *x;      // [rows, WIDTH]; from `downsample` on it is y [rows / 4, OUT_WIDTH]
    float *narrow; // of the same size: a norm's or attention's result
    float *wide;   // [rows, HIDDEN]: the patches, qkv, or a gated product
    float *turns;  // [rows, HEAD_WIDTH]
} cpu_backend;

struct lane {
    cpu_backend *cpu;
    const packed_batch *batch;
    double stamps[MAX_STAMPS];
};

static void release(buffer *memory) {
    if (memory->bytes) munmap(memory->start, memory->bytes);
    *memory = (buffer){0};
}

// Does not keep the contents. Pages that are never touched cost nothing.
static bool reserve(buffer *memory, size_t bytes, failure *why) {
    if (bytes <= memory->bytes) return true;
    release(memory);
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return fail_as(why, FAILURE_MEMORY, "out of memory: a batch needs %zu MB; lower the option max_tokens",
                       bytes >> 20);
    madvise(start, bytes, MADV_HUGEPAGE); // a tile's rows lie a small page or more apart
    *memory = (buffer){start, bytes};
    return true;
}

static bool load(backend *self, const model *weights, failure *why) {
    (void)why;
    ((cpu_backend *)self)->weights = weights;
    return true;
}

static void close_backend(backend *self) {
    release(&((cpu_backend *)self)->memory);
    free(self);
}

static lane *open_lane(backend *self, failure *why) {
    lane *work = calloc(1, sizeof *work);
    if (!work) return fail(why, "out of memory"), NULL;
    work->cpu = (cpu_backend *)self;
    return work;
}

static void close_lane(lane *work) { free(work); }

static bool send(lane *work, const packed_batch *batch, failure *why) {
    (void)why;
    work->batch = batch;
    return true;
}

static bool begin(lane *work, failure *why) {
    cpu_backend *cpu = work->cpu;
    const size_t rows = work->batch->rows, scratch = (size_t)cpu->crew.threads * SCRATCH_FLOATS;
    if (!reserve(&cpu->memory, sizeof(float) * (scratch + rows * (2 * WIDTH + HIDDEN + HEAD_WIDTH)), why)) return false;
    cpu->crew.scratch = cpu->memory.start;
    cpu->x = cpu->crew.scratch + scratch;
    cpu->narrow = cpu->x + rows * WIDTH;
    cpu->wide = cpu->narrow + rows * WIDTH;
    cpu->turns = cpu->wide + rows * HIDDEN;
    return true;
}

static row_set patches_of(const lane *work) { return (row_set){&work->cpu->crew, work->batch, 1}; }
static row_set tokens_of(const lane *work) { return (row_set){&work->cpu->crew, work->batch, CELL_PATCHES}; }

static void widen_vector(float *out, const tensor *vector) {
    values_widen(out, vector->data, vector->type, vector->columns);
}

// out = rms(x) * gain
static void norm_residual(float *out, const lane *work, const tensor *gain_tensor) {
    const cpu_backend *cpu = work->cpu;
    float gain[WIDTH];
    widen_vector(gain, gain_tensor);
#pragma omp parallel for num_threads(cpu->crew.threads)
    for (size_t row = 0; row < (size_t)work->batch->rows; row++)
        row_rms_norm(out + row * WIDTH, cpu->x + row * WIDTH, gain, WIDTH);
}

static void embed(lane *work) {
    const cpu_backend *cpu = work->cpu;
#pragma omp parallel for num_threads(cpu->crew.threads) schedule(dynamic)
    for (int i = 0; i < work->batch->count; i++) {
        const packed_image *image = &work->batch->images[i];
        const size_t first_row = image->first_row;
        canvas_to_patches(cpu->wide + first_row * PATCH_VALUES, &image->pixels);
        for (int row = 0; row < image->rows; row++)
            row_turns(cpu->turns + (first_row + row) * HEAD_WIDTH, patch_place_of(&image->pixels, row));
    }
    cpu_project(cpu->x, cpu->wide, &cpu->weights->patch, patches_of(work));
}

static void project_qkv(lane *work, int block) {
    const cpu_backend *cpu = work->cpu;
    const block_weights *weights = &cpu->weights->blocks[block];
    norm_residual(cpu->narrow, work, &weights->attention_norm);
    cpu_project_qkv(cpu->wide, cpu->narrow, cpu->turns, weights, patches_of(work));
}

static void attend(lane *work, int block) {
    (void)block;
    cpu_attend(work->cpu->narrow, work->cpu->wide, work->batch, &work->cpu->crew);
}

static void project_and_add(lane *work, int block) {
    const cpu_backend *cpu = work->cpu;
    cpu_project_and_add(cpu->x, cpu->narrow, &cpu->weights->blocks[block].projection, patches_of(work));
}

static void gated_mlp(lane *work, int block) {
    const cpu_backend *cpu = work->cpu;
    const block_weights *weights = &cpu->weights->blocks[block];
    norm_residual(cpu->narrow, work, &weights->mlp_norm);
    cpu_project_gated(cpu->wide, cpu->narrow, &weights->gate, &weights->up, patches_of(work));
    cpu_project_and_add(cpu->x, cpu->wide, &weights->down, patches_of(work));
}

static void downsample(lane *work) {
    const cpu_backend *cpu = work->cpu;
    norm_residual(cpu->wide, work, &cpu->weights->final_norm);
    // In the convolution's weights the patch varies faster than the channel.
#pragma omp parallel for num_threads(cpu->crew.threads)
    for (size_t cell = 0; cell < (size_t)work->batch->rows * WIDTH; cell += OUT_WIDTH)
        for (size_t channel = 0; channel < WIDTH; channel++)
            for (size_t patch = 0; patch < CELL_PATCHES; patch++)
                cpu->narrow[cell + channel * CELL_PATCHES + patch] = cpu->wide[cell + patch * WIDTH + channel];
    cpu_project(cpu->x, cpu->narrow, &cpu->weights->downsample, tokens_of(work));
}

static void merge(lane *work) {
    const cpu_backend *cpu = work->cpu;
    const model *weights = cpu->weights;
    const row_set tokens = tokens_of(work);
    float gain[OUT_WIDTH], bias[OUT_WIDTH];
    widen_vector(gain, &weights->merger_norm.weight);
    widen_vector(bias, &weights->merger_norm.bias);

    downsample(work);
    cpu_project(cpu->narrow, cpu->x, &(affine){.weight = weights->merger_projection}, tokens);
#pragma omp parallel for num_threads(cpu->crew.threads)
    for (size_t token = 0; token < (size_t)work->batch->rows / CELL_PATCHES; token++)
        row_layer_norm_gelu(cpu->narrow + token * OUT_WIDTH, gain, bias, OUT_WIDTH);
    cpu_project_gated(cpu->wide, cpu->narrow, &(affine){.weight = weights->merger_gate},
                      &(affine){.weight = weights->merger_up}, tokens);
    cpu_project(cpu->x, cpu->wide, &(affine){.weight = weights->merger_down}, tokens);
}

static void finish(lane *work, bool tokens, embedding *results) {
    if (!results) return;
    const cpu_backend *cpu = work->cpu;
    const int width = tokens ? OUT_WIDTH : WIDTH, patches_per_row = tokens ? CELL_PATCHES : 1;
#pragma omp parallel for num_threads(cpu->crew.threads) schedule(dynamic)
    for (int i = 0; i < work->batch->count; i++) {
        const packed_image *image = &work->batch->images[i];
        embedding *result = &results[i];
        const size_t row_bytes = values_bytes(result->form.type, width);
        float *values = cpu->x + (size_t)image->first_row * WIDTH;
        if (result->form.pool) rows_mean(values, values, image->rows / patches_per_row, width);

        result->finite = true;
        for (size_t row = 0; row < (size_t)result->rows; row++) {
            float *wide = values + row * width;
            if (result->form.normalize) row_normalize(wide, width);
            result->finite &= row_store((char *)result->values + row * row_bytes, result->form.type, wide, width);
        }
    }
}

// Every step has ended when it returns.
static bool receive(lane *work, failure *why) {
    (void)work;
    (void)why;
    return true;
}

static void stamp(lane *work, int index) { work->stamps[index] = omp_get_wtime(); }
static double stamp_ms(lane *work, int index) { return 1e3 * (work->stamps[index] - work->stamps[index - 1]); }

static const backend_operations operations = {
    .load = load,
    .close = close_backend,
    .open_lane = open_lane,
    .close_lane = close_lane,
    .send = send,
    .begin = begin,
    .embed = embed,
    .project_qkv = project_qkv,
    .attend = attend,
    .project_and_add = project_and_add,
    .gated_mlp = gated_mlp,
    .downsample = downsample,
    .merge = merge,
    .finish = finish,
    .receive = receive,
    .stamp = stamp,
    .stamp_ms = stamp_ms,
};

backend *cpu_open(precision arithmetic, int threads, failure *why) {
    (void)arithmetic;
    if (threads > BLAS_MAX_CALLERS) threads = BLAS_MAX_CALLERS;
    if (!blas_load(why) || !blas_reserve(threads, why)) return NULL;
    cpu_backend *cpu = calloc(1, sizeof *cpu);
    if (!cpu) return fail(why, "out of memory"), NULL;
    cpu->base = (backend){&operations, "cpu", .arithmetic = PRECISION_EXACT, .batch_tokens = BATCH_TOKENS};
    cpu->crew.threads = threads;
    snprintf(cpu->base.name, sizeof cpu->base.name, "%d threads, OpenBLAS's %s kernels", cpu->crew.threads,
             blas_kernels());
    return &cpu->base;
}
