// The CPU back end: its buffers, and the tower's steps in terms of products, attention and their operands.
#include "kernels/cpu/backend.h"

#include "kernels/cpu/operands.h"
#include "kernels/cpu/results.h"
#include "kernels/score_bound.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <time.h>

// A batch gives each thread tasks of the full size, and there are still only seconds between one's results and the
// next.
enum { LEAST_BATCH_TOKENS = 512, BATCH_TOKENS_A_THREAD = 64, MOST_THREADS = 256 };

static_assert((PATCH_VALUES + 2 * LANES) * MAX_PARTS <= HIDDEN, "exact patches fit `wide` in half precision");

typedef struct {
    void *start;
    size_t bytes;
} buffer;

typedef struct {
    backend base;
    const model *weights;
    team cores;
    const isa *exact_kernels;
    buffer map_memory, memory; // the second holds the team's scratch and the activations
    panel_map map;
    line *x, *y, *turns; // panels of floats: WIDTH for patches, OUT_WIDTH for tokens, HEAD_WIDTH for patches
    packed_room narrow;  // as wide as x or y
    line *wide;          // packed: the patches, q, k and v, or a gated product
} cpu_backend;

struct lane {
    cpu_backend *cpu;
    const packed_batch *batch;
    struct timespec stamps[MAX_STAMPS];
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
    madvise(start, bytes, MADV_HUGEPAGE); // they fault less often, and map evenly onto the L2 cache
    *memory = (buffer){start, bytes};
    return true;
}

static bool load(backend *self, const model *weights, failure *why) {
    (void)why;
    ((cpu_backend *)self)->weights = weights;
    return true;
}

static void close_backend(backend *self) {
    cpu_backend *cpu = (cpu_backend *)self;
    pool_close(cpu->cores.workers);
    release(&cpu->memory);
    release(&cpu->map_memory);
    free(cpu);
}

static lane *open_lane(backend *self, failure *why) {
    lane *work = calloc(1, sizeof *work);
    if (work)
        work->cpu = (cpu_backend *)self;
    else
        fail_out_of_memory(why);
    return work;
}

static void close_lane(lane *work) { free(work); }

static bool send(lane *work, const packed_batch *batch, failure *why) {
    (void)why;
    work->batch = batch;
    return true;
}

static activations x_of(const cpu_backend *cpu) { return (activations){cpu->x, cpu->map.panels}; }
static activations y_of(const cpu_backend *cpu) { return (activations){cpu->y, cpu->map.token_panels}; }

// A score's error grows with its size, and is then an error in an exponent.
static attention_inputs heads_of(const cpu_backend *cpu, int block) {
    const bool splits = cpu->base.arithmetic == PRECISION_HALF && !has_bounded_scores(&cpu->weights->blocks[block]);
    return (attention_inputs){&cpu->cores, &cpu->map, cpu->wide, cpu->narrow.followers, splits};
}

static bool begin(lane *work, failure *why) {
    cpu_backend *cpu = work->cpu;
    const isa *kernels = cpu->cores.kernels;
    if (!reserve(&cpu->map_memory, panel_map_bytes(work->batch), why)) return false;
    cpu->map = panel_map_of(work->batch, cpu->map_memory.start);

    const size_t panels = x_of(cpu).panels, token_panels = y_of(cpu).panels;
    const size_t scratch = (size_t)cpu->cores.threads * SCRATCH_LINES, floats = token_panels * OUT_WIDTH;
    const size_t turns = panels * HEAD_WIDTH, narrow = token_panels * packed_lines(kernels, OUT_WIDTH);
    const size_t gated =
        MAX(panels * packed_lines(kernels, HIDDEN), token_panels * packed_lines(kernels, MERGER_HIDDEN));
    const size_t wide = MAX(gated, attention_lines(kernels, &cpu->map));
    const size_t lines = scratch + 2 * floats + turns + narrow + wide;
    if (!reserve(&cpu->memory, lines * sizeof(line) + panels * sizeof(row_mask), why)) return false;
    cpu->cores.scratch = cpu->memory.start;
    cpu->x = cpu->cores.scratch + scratch;
    cpu->y = cpu->x + floats;
    cpu->turns = cpu->y + floats;
    cpu->narrow.lines = cpu->turns + turns;
    cpu->wide = cpu->narrow.lines + narrow;
    cpu->narrow.followers = kernels->find_followers ? (row_mask *)(cpu->wide + wide) : NULL;
    return true;
}

static product_input normed_x(const cpu_backend *cpu, const tensor *gain) {
    return cpu_pack_normed(cpu->narrow, &cpu->cores, x_of(cpu), gain, cpu->weights->block_epsilon);
}

static product_input gated(const cpu_backend *cpu, product_input in, const affine *gate, const affine *up) {
    cpu_project_gated(cpu->wide, in, gate, up);
    return (product_input){in.cores, cpu->wide, in.panels, NULL};
}

// Always exact: it is 0.3% of the work, and rounding the pixels would cost as much accuracy as several blocks do.
static void embed(lane *work) {
    const cpu_backend *cpu = work->cpu;
    team exact = cpu->cores;
    exact.kernels = cpu->exact_kernels;
    cpu_project(cpu->x, cpu_pack_patches((packed_room){cpu->wide, NULL}, cpu->turns, &exact, &cpu->map),
                &cpu->weights->patch);
}

static void project_qkv(lane *work, int block) {
    const cpu_backend *cpu = work->cpu;
    const block_weights *weights = &cpu->weights->blocks[block];
    const attention_inputs heads = heads_of(cpu, block);
    cpu_project_qkv(&heads, normed_x(cpu, &weights->attention_norm), cpu->turns, weights, cpu->weights->rms_epsilon);
}

static void attend(lane *work, int block) {
    const attention_inputs heads = heads_of(work->cpu, block);
    cpu_attend(work->cpu->narrow.lines, &heads);
}

static void project_and_add(lane *work, int block) {
    const cpu_backend *cpu = work->cpu;
    const product_input attended = {&cpu->cores, cpu->narrow.lines, cpu->map.panels, cpu->narrow.followers};
    cpu_project_and_add(cpu->x, attended, &cpu->weights->blocks[block].projection);
}

static void gated_mlp(lane *work, int block) {
    const cpu_backend *cpu = work->cpu;
    const block_weights *weights = &cpu->weights->blocks[block];
    const product_input hidden = gated(cpu, normed_x(cpu, &weights->mlp_norm), &weights->gate, &weights->up);
    cpu_project_and_add(cpu->x, hidden, &weights->down);
}

static void downsample(lane *work) {
    const cpu_backend *cpu = work->cpu;
    const model *weights = cpu->weights;
    const product_input cells =
        cpu_pack_cells(cpu->narrow, &cpu->cores, cpu->x, &cpu->map, &weights->final_norm, weights->rms_epsilon);
    cpu_project(cpu->y, cells, &weights->downsample);
}

static void merge(lane *work) {
    const cpu_backend *cpu = work->cpu;
    const model *weights = cpu->weights;
    downsample(work);
    const product_input tokens = cpu_pack_tokens(cpu->narrow, &cpu->cores, y_of(cpu), NULL);
    cpu_project(cpu->y, tokens, &(affine){.weight = weights->merger_projection});
    const product_input normed = cpu_pack_tokens(cpu->narrow, &cpu->cores, y_of(cpu), &weights->merger_norm);
    const product_input hidden =
        gated(cpu, normed, &(affine){.weight = weights->merger_gate}, &(affine){.weight = weights->merger_up});
    cpu_project(cpu->y, hidden, &(affine){.weight = weights->merger_down});
}

static void finish(lane *work, bool tokens, embedding *results) {
    const cpu_backend *cpu = work->cpu;
    if (results) cpu_store_results(results, &cpu->cores, &cpu->map, tokens ? cpu->y : cpu->x, tokens);
}

// Every step has ended when it returns.
static bool receive(lane *work, failure *why) {
    (void)work;
    (void)why;
    return true;
}

static void stamp(lane *work, int index) { clock_gettime(CLOCK_MONOTONIC, &work->stamps[index]); }

static double stamp_ms(lane *work, int index) {
    const struct timespec start = work->stamps[index - 1], end = work->stamps[index];
    return 1e3 * (double)(end.tv_sec - start.tv_sec) + 1e-6 * (double)(end.tv_nsec - start.tv_nsec);
}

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

backend *cpu_open_with(const isa *kernels, int threads, failure *why) {
    threads = MIN(threads, MOST_THREADS);
    cpu_backend *cpu = calloc(1, sizeof *cpu);
    if (!cpu) {
        fail_out_of_memory(why);
        return NULL;
    }
    cpu->cores = (team){.kernels = kernels, .workers = pool_open(threads, why), .threads = threads};
    if (!cpu->cores.workers) {
        free(cpu);
        return NULL;
    }
    cpu->exact_kernels = kernels->arithmetic == PRECISION_EXACT ? kernels : isa_choose(PRECISION_EXACT);
    cpu->base = (backend){&operations, "cpu", .arithmetic = kernels->arithmetic,
                          .batch_tokens = MAX(LEAST_BATCH_TOKENS, threads * BATCH_TOKENS_A_THREAD)};
    snprintf(cpu->base.name, sizeof cpu->base.name, "%d threads, %s", threads, kernels->name);
    return &cpu->base;
}

backend *cpu_open(precision arithmetic, int threads, failure *why) {
    return cpu_open_with(isa_choose(arithmetic), threads, why);
}
