// The forward pass, written once for both back ends.
#include "encoder/core/tower.h"

#include "base/threads.h"

#include <pthread.h>
#include <stdlib.h>

struct tower {
    backend *device;
    tower_options options;
    const model *weights;
    pthread_mutex_t activations;
    pthread_mutex_t opening_exact;
    tower *exact; // for images that overflow in 16 bits; opened at the first
};

typedef struct {
    stage_observer *observe;
    void *context;
    value_type type;
    void *values; // every stage has as many as the output
} trace;

struct tower_job {
    tower *owner;
    const backend_operations *run;
    lane *work;
    packed_image *images;
    packed_batch batch;
    stage stop;
    const trace *tracing; // or NULL
    int stamps;
    step stamped[MAX_STAMPS];
    tower_job *exact;
};

int stage_columns(stage stop) {
    return stop.kind >= STAGE_DOWNSAMPLE ? OUT_WIDTH : stop.kind == STAGE_PATCHES ? PATCH_VALUES : WIDTH;
}

embedding embedding_of(const canvas *pixels, stage stop, output_form form) {
    const int side = stop.kind >= STAGE_DOWNSAMPLE ? CELL : PATCH;
    const int rows = form.pool ? 1 : pixels->width / side * (pixels->height / side);
    return (embedding){.form = form, .rows = rows, .columns = stage_columns(stop)};
}

size_t embedding_bytes(const embedding *result) {
    return values_bytes(result->form.type, (size_t)result->rows * result->columns);
}

static backend *open_device(const tower_options *options, failure *why) {
    const bool by_default = options->arithmetic == PRECISION_DEFAULT;
    why->text[0] = '\0';
    if (options->device != DEVICE_CPU) {
        bool absent = false;
        const precision arithmetic = by_default ? PRECISION_HALF : options->arithmetic;
        backend *gpu = cuda_open(options->device_index, arithmetic, options->kernels, &absent, why);
        if (gpu || !absent || options->device == DEVICE_CUDA) return gpu;
    }
    const int threads = options->threads ? options->threads : default_threads();
    return cpu_open(by_default ? PRECISION_EXACT : options->arithmetic, threads, why);
}

tower *tower_open(const tower_options *options, failure *why) {
    backend *device = open_device(options, why);
    if (!device) return NULL;
    tower *self = calloc(1, sizeof *self);
    if (!self) {
        device->operations->close(device);
        fail_out_of_memory(why);
        return NULL;
    }
    device->is_guest = options->is_guest;
    self->device = device;
    self->options = *options;
    pthread_mutex_init(&self->activations, NULL);
    pthread_mutex_init(&self->opening_exact, NULL);
    return self;
}

bool tower_load(tower *self, const model *weights, failure *why) {
    self->weights = weights;
    return self->device->operations->load(self->device, weights, why);
}

const backend *tower_backend(const tower *self) { return self->device; }

int tower_device_index(const tower *self) { return self->options.device_index; }

void tower_close(tower *self) {
    if (!self) return;
    tower_close(self->exact);
    self->device->operations->close(self->device);
    pthread_mutex_destroy(&self->opening_exact);
    pthread_mutex_destroy(&self->activations);
    free(self);
}

tower_job *tower_job_open(tower *self, failure *why) {
    tower_job *job = malloc(sizeof *job);
    if (!job) {
        fail_out_of_memory(why);
        return NULL;
    }
    const backend_operations *run = self->device->operations;
    *job = (tower_job){.owner = self, .run = run, .work = run->open_lane(self->device, why)};
    if (job->work) return job;
    free(job);
    return NULL;
}

void tower_job_close(tower_job *job) {
    if (!job) return;
    tower_job_close(job->exact);
    job->run->close_lane(job->work);
    free(job->images);
    free(job);
}

static void ended(tower_job *job, step done) {
    if (!job->batch.step_by_step) return;
    job->stamped[job->stamps] = done;
    job->run->stamp(job->work, job->stamps++);
}

static bool reached(tower_job *job, stage point, failure *why) {
    const trace *tracing = job->tracing;
    if (!tracing) return true;
    embedding result = embedding_of(&job->images->pixels, point, (output_form){.type = tracing->type});
    result.values = tracing->values;
    if (point.kind == STAGE_DOWNSAMPLE) job->run->downsample(job->work); // `merge` does not stop there
    job->run->finish(job->work, point.kind >= STAGE_DOWNSAMPLE, &result);
    return job->run->receive(job->work, why) && tracing->observe(tracing->context, point, &result, why);
}

static bool run_steps(tower_job *job, embedding *results, const atomic_bool *abandoned, failure *why) {
    const backend_operations *run = job->run;
    const stage_kind stop = job->stop.kind;
    const int blocks = stop == STAGE_EMBED ? 0 : stop == STAGE_BLOCK ? job->stop.block + 1 : job->owner->weights->depth;
    lane *work = job->work;

    job->stamps = 0;
    ended(job, STEP_EMBED); // the first stamp only starts the clock
    run->embed(work);
    ended(job, STEP_EMBED);
    if (!reached(job, (stage){STAGE_EMBED, 0}, why)) return false;
    for (int block = 0; block < blocks; block++) {
        if (abandoned && *abandoned) return fail_as(why, FAILURE_CANCELLED, "it was cancelled");
        run->project_qkv(work, block);
        ended(job, STEP_QKV);
        run->attend(work, block);
        ended(job, STEP_ATTEND);
        run->project_and_add(work, block);
        ended(job, STEP_PROJECT);
        run->gated_mlp(work, block);
        ended(job, STEP_MLP);
        if (!reached(job, (stage){STAGE_BLOCK, block}, why)) return false;
    }
    if (!reached(job, (stage){STAGE_DOWNSAMPLE, 0}, why)) return false;
    if (stop >= STAGE_DOWNSAMPLE) {
        (stop == STAGE_OUTPUT ? run->merge : run->downsample)(work);
        ended(job, STEP_MERGE);
    }
    run->finish(work, stop >= STAGE_DOWNSAMPLE, results);
    return true;
}

static bool forward(tower_job *job, embedding *results, const atomic_bool *abandoned, failure *why) {
    pthread_mutex_lock(&job->owner->activations);
    const bool queued = job->run->begin(job->work, why) && run_steps(job, results, abandoned, why);
    pthread_mutex_unlock(&job->owner->activations);
    return queued && job->run->receive(job->work, why);
}

static bool pack(tower_job *job, const tower_batch *batch, failure *why) {
    packed_image *images = realloc(job->images, batch->count * sizeof *images);
    if (!images) return fail_out_of_memory(why);
    job->images = images;
    int rows = 0;
    for (int i = 0; i < batch->count; i++) {
        const canvas *pixels = &batch->canvases[i];
        const long patches = (long)(pixels->width / PATCH) * (pixels->height / PATCH);
        if (rows + patches > (long)MAX_BATCH_TOKENS * CELL_PATCHES)
            return fail(why, "a batch holds at most %d tokens; lower the option max_tokens", MAX_BATCH_TOKENS);
        images[i] = (packed_image){*pixels, rows, (int)patches};
        rows += (int)patches;
    }
    job->batch = (packed_batch){.images = images, .count = batch->count, .rows = rows, .urgent = batch->urgent};
    job->stop = batch->stop;
    return true;
}

static tower *exact_twin(tower *self, failure *why) {
    tower_options options = self->options;
    options.device = self->device->memory ? DEVICE_CUDA : DEVICE_CPU;
    options.arithmetic = PRECISION_EXACT;
    pthread_mutex_lock(&self->opening_exact);
    if (!self->exact) {
        tower *opened = tower_open(&options, why);
        if (opened && tower_load(opened, self->weights, why))
            self->exact = opened;
        else
            tower_close(opened);
    }
    tower *twin = self->exact;
    pthread_mutex_unlock(&self->opening_exact);
    return twin;
}

static bool redo_exactly(tower_job *job, const tower_batch *batch, int index, failure *why) {
    if (!job->exact) {
        tower *twin = exact_twin(job->owner, why);
        job->exact = twin ? tower_job_open(twin, why) : NULL;
    }
    tower_batch one = *batch;
    one.canvases += index;
    one.results += index;
    one.count = 1;
    if (!job->exact || !tower_encode(job->exact, &one, why)) return false;
    one.results->redone = true;
    return true;
}

bool tower_encode(tower_job *job, const tower_batch *batch, failure *why) {
    const int depth = job->owner->weights->depth;
    if (batch->stop.kind == STAGE_BLOCK && batch->stop.block >= depth)
        return fail(why, "there is no block %d: these weights have blocks 0 to %d", batch->stop.block, depth - 1);
    if (batch->count == 0) return true;
    if (!pack(job, batch, why) || !job->run->send(job->work, &job->batch, why) ||
        !forward(job, batch->results, batch->abandoned, why))
        return false;
    for (int i = 0; i < batch->count && job->owner->device->arithmetic == PRECISION_HALF; i++)
        if (!batch->results[i].finite && !redo_exactly(job, batch, i, why)) return false;
    return true;
}

bool tower_trace(tower_job *job, const canvas *pixels, value_type type, stage_observer *observe, void *context,
                 failure *why) {
    const stage last = {STAGE_OUTPUT, 0};
    if (!pack(job, &(tower_batch){.canvases = pixels, .count = 1, .stop = last}, why)) return false;
    embedding output = embedding_of(pixels, last, (output_form){.type = type});
    output.values = malloc(embedding_bytes(&output));
    if (!output.values) return fail_out_of_memory(why);
    job->batch.step_by_step = true;
    job->tracing = &(trace){observe, context, type, output.values};
    const bool traced = job->run->send(job->work, &job->batch, why) && forward(job, &output, NULL, why) &&
                        observe(context, last, &output, why);
    job->tracing = NULL;
    free(output.values);
    return traced;
}

bool tower_repeat(tower_job *job, double step_ms[STEPS], failure *why) {
    if (job->batch.step_by_step != (step_ms != NULL)) {
        job->batch.step_by_step = step_ms != NULL;
        if (!job->run->send(job->work, &job->batch, why)) return false;
    }
    if (!forward(job, NULL, NULL, why)) return false;
    for (int i = 1; step_ms && i < job->stamps; i++) step_ms[job->stamped[i]] += job->run->stamp_ms(job->work, i);
    return true;
}
