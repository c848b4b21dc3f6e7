#include "encoder/core/engine.h"

#include "base/messages.h"
#include "base/threads.h"

#include <stdlib.h>

typedef enum { NOTHING_YET, WEIGHTS_TRIED, DEVICE_TRIED, LOAD_TRIED } milestone;

struct engine {
    tower_options options;
    pthread_t starter;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    milestone reached;
    weights *source;
    tower *device;
    bool loaded;
    failure why;
};

static void reach(engine *self, milestone point) {
    pthread_mutex_lock(&self->lock);
    self->reached = point;
    pthread_cond_broadcast(&self->moved);
    pthread_mutex_unlock(&self->lock);
}

static void await(engine *self, milestone point) {
    pthread_mutex_lock(&self->lock);
    while (self->reached < point) pthread_cond_wait(&self->moved, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

static void *start_device(void *argument) {
    engine *self = argument;
    self->device = tower_open(&self->options, &self->why);
    await(self, WEIGHTS_TRIED);
    const bool usable = self->device && self->source;
    if (usable && self->why.text[0]) say("running on the CPU: %s", self->why.text);
    reach(self, DEVICE_TRIED);
    self->loaded = usable && tower_load(self->device, weights_model(self->source), &self->why);
    reach(self, LOAD_TRIED);
    return NULL;
}

engine *engine_start(const engine_options *options, failure *why) {
    engine *self = malloc(sizeof *self);
    if (!self) return fail(why, "out of memory"), NULL;
    *self = (engine){.options = options->tower, .lock = PTHREAD_MUTEX_INITIALIZER, .moved = PTHREAD_COND_INITIALIZER};
    if (!thread_start(&self->starter, start_device, self, why)) {
        free(self);
        return NULL;
    }
    self->source = weights_open(options->model, why);
    if (self->source && options->uses_default_budget && !weights_check_default_budget(self->source, why))
        weights_close(self->source), self->source = NULL;
    if (self->source && weights_are_stand_in(self->source))
        say("%s holds stand-in weights: the embeddings are for tests and timing only", weights_path(self->source));
    reach(self, WEIGHTS_TRIED);
    if (!self->source) return engine_close(self), NULL;
    return self;
}

void engine_close(engine *self) {
    if (!self) return;
    pthread_join(self->starter, NULL);
    tower_close(self->device);
    if (self->source) weights_close(self->source);
    free(self);
}

weights *engine_weights(const engine *self) { return self->source; }

const backend *engine_backend(engine *self, failure *why) {
    await(self, DEVICE_TRIED);
    if (!self->device) return *why = self->why, NULL;
    return tower_backend(self->device);
}

tower *engine_tower(engine *self, failure *why) {
    await(self, LOAD_TRIED);
    if (!self->loaded) return *why = self->why, NULL;
    return self->device;
}
