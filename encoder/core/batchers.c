// The scheduler's second stage: packs ready parts into batches by their tokens, and runs the tower on them.
#include "encoder/core/queues.h"

enum { MAX_BATCH_PARTS = 1024 };

// Above the budget for results, so that a caller who keeps none is always served from the pool.
#define PINNED_LIMIT ((size_t)2 << 30)

typedef struct {
    glmvis_encoder *encoder;
    tower *device;
    tower_job *job;
    part *parts[MAX_BATCH_PARTS];
    canvas canvases[MAX_BATCH_PARTS];
    embedding results[MAX_BATCH_PARTS];
    int count, tokens;
    stage stop;
    bool urgent;
    batch_interest interest;
} batch;

// Looks at the parts at the front. Returns whether they should go now: either no more can join them, or the device
// would otherwise stand idle.
static bool gather(batch *next) {
    const glmvis_encoder *self = next->encoder;
    part *candidate = TAILQ_FIRST(&self->ready);
    if (!candidate) return false;
    next->stop = candidate->request->options.stop;
    next->count = 0;
    next->tokens = 0;
    for (; candidate && next->count < MAX_BATCH_PARTS; candidate = TAILQ_NEXT(candidate, link)) {
        const stage stop = candidate->request->options.stop;
        if (stop.kind != next->stop.kind || stop.block != next->stop.block) continue;
        if (next->count > 0 && next->tokens + candidate->tokens > self->batch_tokens) break;
        next->parts[next->count++] = candidate;
        next->tokens += candidate->tokens;
    }
    const bool is_full = candidate || next->tokens >= self->batch_tokens;
    return is_full || self->running_batches < (self->busy_decoders ? 1 : 2);
}

// Returns false once the encoder is broken or closed.
static bool take(batch *next) {
    glmvis_encoder *self = next->encoder;
    pthread_mutex_lock(&self->lock);
    while (!self->broken && !gather(next)) pthread_cond_wait(&self->may_batch, &self->lock);
    const bool taken = !self->broken;
    if (taken) {
        for (int i = 0; i < next->count; i++) {
            TAILQ_REMOVE(&self->ready, next->parts[i], link);
            TAILQ_INSERT_TAIL(&self->running, next->parts[i], link);
            next->parts[i]->interest = &next->interest;
        }
        next->interest.wanted_parts = next->count;
        next->interest.abandoned = false;
        self->unbatched_tokens -= next->tokens;
        next->urgent = self->parts == next->count && self->busy_decoders == 0;
        next->job = self->idle_job_count ? self->idle_jobs[--self->idle_job_count] : NULL;
        self->running_batches++;
        wake_decoder(self);
        if (!TAILQ_EMPTY(&self->ready)) pthread_cond_signal(&self->may_batch);
    }
    pthread_mutex_unlock(&self->lock);
    return taken;
}

static bool encode(batch *work, const canvas *canvases, embedding *results, int count, failure *why) {
    if (!work->job) work->job = tower_job_open(work->device, why);
    if (!work->job) return false;
    // A card has the whole batch queued at once, so only the CPU gains by giving one up.
    const atomic_bool *abandoned = work->encoder->store.memory ? NULL : &work->interest.abandoned;
    const tower_batch images = {canvases, results, count, work->stop, work->urgent, abandoned};
    if (tower_encode(work->job, &images, why)) return true;
    // Its buffers may have grown to take all the memory.
    tower_job_close(work->job);
    work->job = NULL;
    return false;
}

static bool encode_parts(batch *work, part **parts, int count, failure *why) {
    for (int i = 0; i < count; i++) {
        if (!part_allocate(parts[i], &work->encoder->store, why)) return false;
        work->canvases[i] = parts[i]->pixels;
        work->results[i] = parts[i]->values;
    }
    if (!encode(work, work->canvases, work->results, count, why)) return false;
    for (int i = 0; i < count; i++) parts[i]->values = work->results[i];
    return true;
}

static bool device_still_works(batch *work) {
    static const uint8_t black[3 * CELL * CELL];
    const canvas smallest = {{black, black}, CELL, CELL};
    float values[OUT_WIDTH];
    embedding result = embedding_of(&smallest, work->stop, (output_form){.pool = true});
    result.values = values;
    return encode(work, &smallest, &result, 1, &(failure){0});
}

// After its batch has failed. If a part fails alone while the device still works, the fault is its request's.
static bool encode_alone(batch *work, part *single, failure *why) {
    if (encode_parts(work, &single, 1, why)) return true;
    if (!device_still_works(work) && !work->interest.abandoned) return fail_as(why, FAILURE_DEVICE, "%s", why->text);
    if (why->kind != FAILURE_MEMORY) why->kind = FAILURE_INPUT;
    pthread_mutex_lock(&work->encoder->lock);
    request_fail(single->request, why);
    pthread_mutex_unlock(&work->encoder->lock);
    return true;
}

// Fails only if the encoder cannot go on.
static bool compute(batch *work, failure *why) {
    if (!encode_parts(work, work->parts, work->count, why))
        for (int i = 0; i < work->count && !work->interest.abandoned; i++)
            if (!encode_alone(work, work->parts[i], why)) return false;
    return weights_are_intact(engine_weights(work->encoder->engine), why) || failure_classify(why, FAILURE_WEIGHTS);
}

static void deliver(batch *work, const failure *broken_by) {
    glmvis_encoder *self = work->encoder;
    // Freeing large canvases takes time, which a lone caller should not wait for, and others not at the lock.
    for (int i = 0; i < work->count; i++) {
        work->canvases[i] = work->parts[i]->pixels;
        work->parts[i]->pixels = (canvas){0};
    }
    pthread_mutex_lock(&self->lock);
    if (broken_by) encoder_break(self, broken_by);
    for (int i = 0; i < work->count; i++) {
        const glmvis_request *request = work->parts[i]->request;
        TAILQ_REMOVE(&self->running, work->parts[i], link);
        part_end(work->parts[i], request->failed ? &request->why : NULL);
    }
    if (work->job) self->idle_jobs[self->idle_job_count++] = work->job;
    self->running_batches--;
    wake_decoder(self);
    if (!TAILQ_EMPTY(&self->ready)) pthread_cond_signal(&self->may_batch);
    pthread_mutex_unlock(&self->lock);
    for (int i = 0; i < work->count; i++) canvas_free(&work->canvases[i]);
}

void encoder_adopt_device(glmvis_encoder *self, const tower *loaded) {
    const backend *device = tower_backend(loaded);
    const int index = tower_device_index(loaded);
    pthread_mutex_lock(&self->lock);
    if (!self->knows_device) {
        self->knows_device = true;
        self->batch_tokens = device->batch_tokens;
        if (device->memory)
            self->store = (value_store){device->memory, index,
                                        pinned_pool_open(device->memory, index, PINNED_LIMIT, device->is_guest)};
        wake_decoder(self);
    }
    pthread_mutex_unlock(&self->lock);
}

void *run_batcher(void *encoder) {
    glmvis_encoder *self = encoder;
    failure why;
    batch work = {.encoder = self, .device = engine_tower(self->engine, &why)};
    if (!work.device) {
        if (why.kind != FAILURE_WEIGHTS) why.kind = FAILURE_DEVICE; // it is no one request's lack of memory
        pthread_mutex_lock(&self->lock);
        encoder_break(self, &why);
        pthread_mutex_unlock(&self->lock);
        return NULL;
    }
    encoder_adopt_device(self, work.device);
    while (take(&work)) deliver(&work, compute(&work, &why) ? NULL : &why);
    return NULL;
}
