// Stand-in weights, towers and canvases for tests, and their disposal.
#include "tests/towers.h"

#include "kernels/cpu/isa.h"
#include "weights/checkpoint.h"
#include "weights/weights.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_KEPT = 1024, MAX_STAND_INS = 8 };

static struct {
    void *thing;
    void (*dispose)(void *);
} kept[MAX_KEPT];
static int kept_count;

static void require(bool succeeded, const char *why) {
    if (succeeded) return;
    printf("  %s\n", why);
    exit(2);
}

static void *keep(void *thing, void (*dispose)(void *), const char *why) {
    require(thing, why);
    require(kept_count < MAX_KEPT, "the test keeps too many things");
    kept[kept_count].dispose = dispose;
    return kept[kept_count++].thing = thing;
}

void *test_memory(size_t bytes) {
    const size_t lines = bytes / sizeof(line) + 1;
    return memset(keep(aligned_alloc(sizeof(line), lines * sizeof(line)), free, "out of memory"), 0, bytes);
}

static bool same_stand_in(const stand_in_options *a, const stand_in_options *b) {
    return a->seed == b->seed && a->depth == b->depth && a->qk_gain == b->qk_gain &&
           a->small_activations == b->small_activations;
}

const model *test_stand_in(const stand_in_options *options) {
    static struct {
        stand_in_options options;
        weights *opened;
    } made[MAX_STAND_INS];
    int i = 0;
    while (i < MAX_STAND_INS && made[i].opened && !same_stand_in(&made[i].options, options)) i++;
    require(i < MAX_STAND_INS, "the tests use too many kinds of weights");
    if (made[i].opened) return weights_model(made[i].opened);

    failure why;
    file_path folder = path_in(getenv("TMPDIR") ? getenv("TMPDIR") : P_tmpdir, "glmvis-test-XXXXXX");
    require(mkdtemp(folder.text), "cannot make a temporary folder");
    made[i].options = *options;
    if (stand_in_write(folder.text, &made[i].options, &why)) made[i].opened = weights_open(folder.text, &why);
    // The mapping outlives the names, so that even a crash leaves nothing behind.
    remove(path_in(folder.text, "model.safetensors").text);
    remove(path_in(folder.text, "config.json").text);
    remove(folder.text);
    require(made[i].opened, why.text);
    return weights_model(made[i].opened);
}

const model *test_weights(int depth, double qk_gain) {
    return test_stand_in(&(stand_in_options){.depth = depth, .qk_gain = qk_gain});
}

float *test_widen(tensor *from) {
    const size_t count = (size_t)from->rows * from->columns;
    float *values = test_memory(count * sizeof *values);
    values_widen(values, from->data, from->type, count);
    *from = (tensor){values, TYPE_F32, from->rows, from->columns};
    return values;
}

model *test_copy(const model *weights) { return memcpy(test_memory(sizeof *weights), weights, sizeof *weights); }

void test_convert(tensor *target, value_type type) {
    const size_t count = (size_t)target->rows * target->columns;
    const float *values = test_widen(target);
    uint8_t *out = test_memory(values_bytes(type, count) + 1);
    if (type == TYPE_Q8_0)
        for (size_t block = 0; block < count / Q8_VALUES; block++) {
            const float scale = block % 2 ? 0x1.234p-10f : 0x1.abcp-10f; // so that 16 bits cannot hold the weights
            uint8_t *stored = out + block * Q8_BYTES;
            values_narrow(stored, TYPE_F16, &scale, 1);
            for (size_t i = 0; i < Q8_VALUES; i++)
                stored[2 + i] = (int8_t)fmaxf(-127, fminf(127, values[block * Q8_VALUES + i] / scale));
        }
    else
        values_narrow(out, type, values, count);
    target->data = memmove(out + 1, out, values_bytes(type, count));
    target->type = type;
}

canvas test_canvas(int cells_across, int cells_down, bool pair) {
    const size_t frame = (size_t)cells_across * cells_down * CELL * CELL * 3, bytes = pair ? 2 * frame : frame;
    uint8_t *samples = test_memory(bytes);
    for (size_t i = 0; i < bytes; i++) samples[i] = random_bits() >> 24;
    return (canvas){{samples, samples + bytes - frame}, cells_across * CELL, cells_down * CELL};
}

static void close_tower(void *self) { tower_close(self); }
static void close_job(void *job) { tower_job_close(job); }

tower *test_tower(const tower_options *options, const model *weights) {
    failure why;
    tower *opened = keep(tower_open(options, &why), close_tower, why.text);
    require(tower_load(opened, weights, &why), why.text);
    return opened;
}

tower_job *test_job(tower *owner) {
    failure why;
    return keep(tower_job_open(owner, &why), close_job, why.text);
}

const embedding *test_encode(tower_job *job, const canvas *canvases, int count, stage stop, output_form form) {
    failure why;
    embedding *results = test_memory(count * sizeof *results);
    for (int i = 0; i < count; i++) {
        results[i] = embedding_of(&canvases[i], stop, form);
        results[i].values = test_memory(embedding_bytes(&results[i]));
    }
    const tower_batch batch = {.canvases = canvases, .results = results, .count = count, .stop = stop};
    require(tower_encode(job, &batch, &why), why.text);
    return results;
}

void test_release(void) {
    for (; kept_count > 0; kept_count--) kept[kept_count - 1].dispose(kept[kept_count - 1].thing);
}

void test_on(void (*test)(const tower_options *), tower_options options) {
    if (options.device == DEVICE_CUDA) {
        failure why;
        bool absent = false;
        backend *gpu = cuda_open(options.device_index, options.arithmetic, options.kernels, &absent, &why);
        SKIP_UNLESS(gpu || !absent, "there is no GPU");
        CHECK(gpu, "%s", why.text);
        gpu->operations->close(gpu);
    } else {
        SKIP_UNLESS(isa_choose(options.arithmetic)->arithmetic == options.arithmetic, "this processor has no BF16");
    }
    test(&options);
    test_release();
}
