// The forward pass, written once for both back ends.
#include "encoder/tower.h"

#include <pthread.h>
#include <stdlib.h>

struct tower {
    backend *device;
    int depth;
    pthread_mutex_t activations;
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
};

static backend *open_device(const tower_options *options, failure *why) {
    why->text[0] = '\0';
    if (options->device == DEVICE_CPU) return cpu_open(why);
    bool absent = false;
    backend *gpu = cuda_open(options->device_index, options->arithmetic, options->kernels, &absent, why);
    return !gpu && absent && options->device == DEVICE_AUTO ? cpu_open(why) : gpu;
}

tower *tower_open(const tower_options *options, failure *why) {
    tower *self = calloc(1, sizeof *self);
    if (!self) return fail(why, "out of memory"), NULL;
    self->device = open_device(options, why);
    if (!self->device) return free(self), NULL;
    pthread_mutex_init(&self->activations, NULL);
    return self;
}

bool tower_load(tower *self, const model *weights, failure *why) {
    self->depth = weights->depth;
    return self->device->operations->load(self->device, weights, why);
}

const backend *tower_backend(const tower *self) { return self->device; }

void tower_close(tower *self) {
    if (!self) return;
    self->device->operations->close(self->device);
    pthread_mutex_destroy(&self->activations);
    free(self);
}

tower_job *tower_job_open(tower *self, failure *why) {
    tower_job *job = calloc(1, sizeof *job);
    if (!job) return fail(why, "out of memory"), NULL;
    job->owner = self;
    job->run = self->device->operations;
    job->work = job->run->open_lane(self->device, why);
    if (!job->work) return free(job), NULL;
    return job;
}

void tower_job_close(tower_job *job) {
    if (!job) return;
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
    const int blocks = stop == STAGE_EMBED ? 0 : stop == STAGE_BLOCK ? job->stop.block + 1 : job->owner->depth;
    lane *work = job->work;

    job->stamps = 0, ended(job, STEP_EMBED); // the first stamp only starts the clock
    run->embed(work), ended(job, STEP_EMBED);
    for (int block = 0; block < blocks; block++) {
        run->project_qkv(work, block), ended(job, STEP_QKV);
        run->attend(work, block), ended(job, STEP_ATTEND);
        run->project_and_add(work, block), ended(job, STEP_PROJECT);
        run->gated_mlp(work, block), ended(job, STEP_MLP);
    }
    if (stop == STAGE_DOWNSAMPLE) run->downsample(work), ended(job, STEP_MERGE);
    if (stop == STAGE_OUTPUT) run->merge(work), ended(job, STEP_MERGE);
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
        results[i] = (embedding){values, rows, tokens ? OUT_WIDTH : WIDTH, output->finite[i]};
        values += values_bytes(job->form.type, (size_t)rows * results[i].columns);
    }
}

bool tower_encode(tower_job *job, embedding *results, const canvas *canvases, int count, stage stop,
                  const output_form *form, failure *why) {
    const int depth = job->owner->depth;
    if (stop.kind == STAGE_BLOCK && stop.block >= depth)
        return fail(why, "there is no block %d: these weights have blocks 0 to %d", stop.block, depth - 1);
    job->stop = stop;
    job->form = *form;
    packed_output output;
    if (!pack(job, canvases, count, why) || !job->run->send(job->work, &job->batch, why) || !forward(job, why) ||
        !job->run->receive(job->work, &output, why))
        return false;
    unpack(job, results, &output);
    return true;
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
