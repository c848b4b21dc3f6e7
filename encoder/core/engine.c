#include "encoder/core/engine.h"

#include "base/threads.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

typedef enum { NOTHING_YET, WEIGHTS_TRIED, DEVICE_TRIED, LOAD_TRIED } milestone;

enum { MAX_NOTICES = 3 };

struct engine {
    engine_options options;
    pthread_t starter;
    pthread_mutex_t lock;
    pthread_cond_t moved;
    milestone reached;
    weights *source;
    model adjusted;
    tower *device;
    bool loaded;
    failure why;
    failure notices[MAX_NOTICES];
    const char *notice_texts[MAX_NOTICES + 1];
    int notice_count;
};

const char *precision_name(precision arithmetic) { return arithmetic == PRECISION_HALF ? "half" : "exact"; }

bool parse_device(const option *self, const char *text, failure *why) {
    tower_options *target = self->target;
    target->device = !strcmp(text, "auto") ? DEVICE_AUTO : !strcmp(text, "cpu") ? DEVICE_CPU : DEVICE_CUDA;
    target->device_index = 0;
    return target->device != DEVICE_CUDA || !strcmp(text, "cuda") ||
           (!strncmp(text, "cuda:", 5) && read_integer(&target->device_index, text + 5, 0, INT_MAX)) ||
           fail(why, "expected auto, cpu, cuda, or a card's number as in cuda:1");
}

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

static void add_notice(engine *self, const char *start, const char *end) {
    failure *notice = &self->notices[self->notice_count];
    self->notice_texts[self->notice_count++] = notice->text;
    fail(notice, "%s%s", start, end);
    if (self->options.on_notice) self->options.on_notice(notice->text);
}

static void notice_device(engine *self) {
    if (self->why.text[0]) add_notice(self, "running on the CPU: ", self->why.text);
    if (self->options.tower.arithmetic == PRECISION_HALF && tower_backend(self->device)->arithmetic != PRECISION_HALF)
        add_notice(self, "running in exact precision: ", "this processor has no BF16 products");
}

static bool load(engine *self) {
    if (!tower_load(self->device, &self->adjusted, &self->why)) return failure_classify(&self->why, FAILURE_DEVICE);
    return weights_are_intact(self->source, &self->why) || failure_classify(&self->why, FAILURE_WEIGHTS);
}

static void *start_device(void *argument) {
    engine *self = argument;
    self->device = tower_open(&self->options.tower, &self->why);
    if (!self->device) failure_classify(&self->why, FAILURE_DEVICE);
    await(self, WEIGHTS_TRIED);
    const bool usable = self->device && self->source;
    if (usable) notice_device(self);
    reach(self, DEVICE_TRIED);
    self->loaded = usable && load(self);
    reach(self, LOAD_TRIED);
    return NULL;
}

static bool open_weights(engine *self, failure *why) {
    self->source = weights_open(self->options.model, why);
    if (!self->source) return failure_classify(why, FAILURE_WEIGHTS);
    self->adjusted = *weights_model(self->source);
    if (self->options.block_epsilon > 0) self->adjusted.block_epsilon = (float)self->options.block_epsilon;
    if (weights_are_stand_in(self->source))
        add_notice(self, weights_path(self->source),
                   " holds stand-in weights: the embeddings are for tests and timing only");
    return true;
}

engine *engine_start(const engine_options *options, failure *why) {
    engine *self = malloc(sizeof *self);
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    *self = (engine){.options = *options, .lock = PTHREAD_MUTEX_INITIALIZER, .moved = PTHREAD_COND_INITIALIZER};
    if (!thread_start(&self->starter, start_device, self, why)) {
        free(self);
        return NULL;
    }
    const bool opened = open_weights(self, why);
    reach(self, WEIGHTS_TRIED);
    if (opened) return self;
    engine_close(self);
    return NULL;
}

void engine_close(engine *self) {
    if (!self) return;
    pthread_join(self->starter, NULL);
    tower_close(self->device);
    weights_close(self->source);
    free(self);
}

weights *engine_weights(const engine *self) { return self->source; }
const model *engine_model(const engine *self) { return &self->adjusted; }

const backend *engine_backend(engine *self, failure *why) {
    await(self, DEVICE_TRIED);
    if (self->device) return tower_backend(self->device);
    *why = self->why;
    return NULL;
}

tower *engine_tower(engine *self, failure *why) {
    await(self, LOAD_TRIED);
    if (self->loaded) return self->device;
    *why = self->why;
    return NULL;
}

const char *const *engine_notices(const engine *self) { return self->notice_texts; }
