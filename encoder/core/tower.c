// The forward pass, written once for both back ends.
#include "encoder/core/tower.h"

#include "base/allocate.h"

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

struct tower_job {
    tower *owner;
    const backend_operations *run;
    lane *work;
    packed_image *images;
    packed_batch batch;
    stage stop;
    output_form form;
    int stamps;
    step stamped[MAX_STAMPS];
    tower_job *exact;
};

static backend *open_device(const tower_options *options, failure *why) {
    why->text[0] = '\0';
    if (options->device == DEVICE_CPU) return cpu_open(why);
    bool absent = false;
    backend *gpu = cuda_open(options->device_index, options->arithmetic, options->kernels, &absent, why);
    return !gpu && absent && options->device == DEVICE_AUTO ? cpu_open(why) : gpu;
}

tower *tower_open(const tower_options *options, failure *why) {
    backend *device = open_device(options, why);
    if (!device) return NULL;
    tower *self = allocate(sizeof *self);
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

void tower_close(tower *self) {
    if (!self) return;
    tower_close(self->exact);
    self->device->operations->close(self->device);
    pthread_mutex_destroy(&self->opening_exact);
    pthread_mutex_destroy(&self->activations);
    free(self);
}

tower_job *tower_job_open(tower *self, failure *why) {
    lane *work = self->device->operations->open_lane(self->device, why);
    if (!work) return NULL;
    tower_job *job = allocate(sizeof *job);
    *job = (tower_job){.owner = self, .run = self->device->operations, .work = work};
    return job;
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

static void run_steps(tower_job *job) {
    const backend_operations *run = job->run;
    const stage_kind stop = job->stop.kind;
    const int blocks = stop == STAGE_EMBED ? 0 : stop == STAGE_BLOCK ? job->stop.block + 1 : job->owner->weights->depth;
    lane *work = job->work;

    job->stamps = 0;
    ended(job, STEP_EMBED); // the first stamp only starts the clock
    run->embed(work);
    ended(job, STEP_EMBED);
    for (int block = 0; block < blocks; block++) {
        run->project_qkv(work, block);
        ended(job, STEP_QKV);
        run->attend(work, block);
        ended(job, STEP_ATTEND);
        run->project_and_add(work, block);
        ended(job, STEP_PROJECT);
        run->gated_mlp(work, block);
        ended(job, STEP_MLP);
    }
    if (stop >= STAGE_DOWNSAMPLE) {
        (stop == STAGE_OUTPUT ? run->merge : run->downsample)(work);
        ended(job, STEP_MERGE);
    }
    run->finish(work, stop >= STAGE_DOWNSAMPLE, &job->form);
}

static bool forward(tower_job *job, failure *why) {
    pthread_mutex_lock(&job->owner->activations);
    const bool begun = job->run->begin(job->work, why);
    if (begun) run_steps(job);
    pthread_mutex_unlock(&job->owner->activations);
    return begun;
}

static bool pack(tower_job *job, const canvas *canvases, int count, failure *why) {
    packed_image *images = realloc(job->images, count * sizeof *images);
    if (!images) return fail(why, "out of memory");
    job->images = images;
    int rows = 0;
    for (int i = 0; i < count; i++) {
        const long patches = (long)(canvases[i].width / PATCH) * (canvases[i].height / PATCH);
        if (rows + patches > (long)MAX_BATCH_TOKENS * CELL_PATCHES)
            return fail(why, "a batch holds at most %d tokens; lower --max-tokens", MAX_BATCH_TOKENS);
        images[i] = (packed_image){canvases[i], rows, (int)patches};
        rows += (int)patches;
    }
    job->batch = (packed_batch){images, count, rows, false};
    return true;
}

static void unpack(const tower_job *job, embedding *results, const packed_output *output) {
    const bool tokens = job->stop.kind >= STAGE_DOWNSAMPLE;
    const char *values = output->values;
    for (int i = 0; i < job->batch.count; i++) {
        const int rows = job->form.pool ? 1 : job->images[i].rows / (tokens ? CELL_PATCHES : 1);
        results[i] = (embedding){values, rows, tokens ? OUT_WIDTH : WIDTH, output->finite[i], false};
        values += values_bytes(job->form.type, (size_t)rows * results[i].columns);
    }
}

static tower *exact_twin(tower *self, failure *why) {
    const tower_options options = {DEVICE_CUDA, self->options.device_index, PRECISION_EXACT, KERNELS_FASTEST};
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

static bool encode_exactly(tower_job *job, embedding *results, const canvas *canvases, int count, failure *why) {
    if (!job->exact) {
        tower *twin = exact_twin(job->owner, why);
        job->exact = twin ? tower_job_open(twin, why) : NULL;
    }
    return job->exact && tower_encode(job->exact, results, canvases, count, job->stop, &job->form, why);
}

static bool redo_overflows(tower_job *job, embedding *results, failure *why) {
    int count = 0;
    for (int i = 0; i < job->batch.count; i++) count += !results[i].finite;
    if (count == 0 || job->owner->device->arithmetic == PRECISION_EXACT) return true;

    canvas *canvases = allocate(count * sizeof *canvases);
    embedding *redone = allocate(count * sizeof *redone);
    for (int i = 0, next = 0; i < job->batch.count; i++)
        if (!results[i].finite) canvases[next++] = job->images[i].pixels;
    const bool encoded = encode_exactly(job, redone, canvases, count, why);
    for (int i = 0, next = 0; encoded && i < job->batch.count; i++) {
        if (results[i].finite) continue;
        results[i] = redone[next++];
        results[i].redone = true;
    }
    free(redone);
    free(canvases);
    return encoded;
}

bool tower_encode(tower_job *job, embedding *results, const canvas *canvases, int count, stage stop,
                  const output_form *form, failure *why) {
    const int depth = job->owner->weights->depth;
    if (stop.kind == STAGE_BLOCK && stop.block >= depth)
        return fail(why, "there is no block %d: these weights have blocks 0 to %d", stop.block, depth - 1);
    if (count == 0) return true;
    job->stop = stop;
    job->form = *form;
    packed_output output;
    if (!pack(job, canvases, count, why) || !job->run->send(job->work, &job->batch, why) || !forward(job, why) ||
        !job->run->receive(job->work, &output, why))
        return false;
    unpack(job, results, &output);
    return redo_overflows(job, results, why);
}

bool tower_repeat(tower_job *job, double step_ms[STEPS], failure *why) {
    if (job->batch.step_by_step != (step_ms != NULL)) {
        job->batch.step_by_step = step_ms != NULL;
        if (!job->run->send(job->work, &job->batch, why)) return false;
    }
    if (!forward(job, why) || !job->run->wait(job->work, why)) return false;
    for (int i = 1; step_ms && i < job->stamps; i++) step_ms[job->stamped[i]] += job->run->stamp_ms(job->work, i);
    return true;
}
