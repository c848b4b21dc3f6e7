// An encoder's life: starting its threads, describing it, and closing it.
#include "base/threads.h"
#include "encoder/core/queues.h"
#include "encoder/version.h"

#include <omp.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

// Until the device tells its own.
enum { FIRST_BATCH_TOKENS = 512 };

const char *glmvis_version(void) { return GLMVIS_VERSION; }

static bool start_threads(glmvis_encoder *self, failure *why) {
    for (; self->engine && self->batcher_count < BATCHERS; self->batcher_count++)
        if (!thread_start(&self->batchers[self->batcher_count], run_batcher, self, why)) return false;
    pthread_mutex_lock(&self->lock);
    const bool started = start_decoder(self, why);
    pthread_mutex_unlock(&self->lock);
    return started;
}

glmvis_encoder *scheduler_start(engine *started, int threads, failure *why) {
    glmvis_encoder *self = malloc(sizeof *self);
    if (!self) {
        engine_close(started);
        fail_out_of_memory(why);
        return NULL;
    }
    *self = (glmvis_encoder){
        .engine = started,
        .process = getpid(),
        .allocating = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .may_decode = PTHREAD_COND_INITIALIZER,
        .may_batch = PTHREAD_COND_INITIALIZER,
        .references = 1,
        .every = TAILQ_HEAD_INITIALIZER(self->every),
        .queued = TAILQ_HEAD_INITIALIZER(self->queued),
        .awaited = TAILQ_HEAD_INITIALIZER(self->awaited),
        .active = TAILQ_HEAD_INITIALIZER(self->active),
        .ready = TAILQ_HEAD_INITIALIZER(self->ready),
        .running = TAILQ_HEAD_INITIALIZER(self->running),
        .decoder_limit = MIN(threads, MAX_DECODERS),
        .batch_tokens = FIRST_BATCH_TOKENS,
    };
    if (start_threads(self, why)) return self;
    failure_classify(why, FAILURE_MEMORY);
    glmvis_close(self);
    return NULL;
}

bool scheduler_describe(glmvis_encoder *self, failure *why) {
    weights *source = engine_weights(self->engine);
    const char *fingerprint = weights_fingerprint(source);
    const tower *loaded = engine_tower(self->engine, why);
    if (!loaded) return false;
    if (!weights_are_intact(source, why)) return failure_classify(why, FAILURE_WEIGHTS);
    encoder_adopt_device(self, loaded);
    const backend *device = tower_backend(loaded);
    self->info = (glmvis_info){.model = weights_path(source),
                               .fingerprint = fingerprint,
                               .stand_in = weights_are_stand_in(source),
                               .backend = device->kind,
                               .device = device->name,
                               .precision = precision_name(device->arithmetic),
                               .notices = engine_notices(self->engine)};
    return true;
}

typedef struct {
    engine_options options;
    glmvis_encoder *opened;
    failure why;
} opening;

// On a thread of its own, since OpenMP's workers last as long as the thread that first needs them, and the threads
// that it starts take their number from it.
static void *open_encoder(void *argument) {
    opening *self = argument;
    const int threads = self->options.tower.threads;
    omp_set_num_threads(threads);
    engine *started = engine_start(&self->options, &self->why);
    self->opened = started ? scheduler_start(started, threads, &self->why) : NULL;
    if (!self->opened || scheduler_describe(self->opened, &self->why)) return NULL;
    glmvis_close(self->opened);
    self->opened = NULL;
    return NULL;
}

glmvis_encoder *glmvis_open(const char *const *options, glmvis_error *error) {
    opening work = {.options = DEFAULT_ENGINE_OPTIONS};
    tower_options *chosen = &work.options.tower;
    chosen->is_guest = true;
    chosen->threads = default_threads();
    const option table[] = {
        ENGINE_OPTIONS(&work.options), INTEGER_OPTION("--threads", &chosen->threads, 1, 1024, NULL), {0}};
    pthread_t thread;
    if (options_set(table, options, &work.why) && thread_start(&thread, open_encoder, &work, &work.why))
        pthread_join(thread, NULL);
    if (work.opened) return work.opened;
    failure_classify(&work.why, FAILURE_MEMORY);
    return give_error(error, &work.why);
}

const glmvis_info *glmvis_describe(const glmvis_encoder *encoder) { return &encoder->info; }

void encoder_unlock_and_release(glmvis_encoder *self) {
    const bool is_last = --self->references == 0;
    pthread_mutex_unlock(&self->lock);
    if (is_last) free(self);
}

void glmvis_close(glmvis_encoder *encoder) {
    glmvis_encoder *self = encoder;
    if (!self || self->process != getpid()) return;
    pthread_mutex_lock(&self->lock);
    self->closing = true;
    encoder_break(self, &(failure){FAILURE_CANCELLED, "the encoder was closed"});
    pthread_mutex_unlock(&self->lock);

    for (int i = 0; i < self->decoder_count; i++) pthread_join(self->decoders[i], NULL);
    for (int i = 0; i < self->batcher_count; i++) pthread_join(self->batchers[i], NULL);
    for (int i = 0; i < self->idle_job_count; i++) tower_job_close(self->idle_jobs[i]);
    pinned_pool_close(self->store.pool);
    engine_close(self->engine);

    pthread_mutex_lock(&self->lock);
    encoder_unlock_and_release(self);
}
