// The callers' side of a request: submitting, collecting, cancelling and freeing it.
#include "base/threads.h"
#include "encoder/core/queues.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static_assert((int)GLMVIS_BAD_INPUT == FAILURE_INPUT && (int)GLMVIS_BAD_REQUEST == FAILURE_REQUEST &&
                  (int)GLMVIS_BAD_WEIGHTS == FAILURE_WEIGHTS && (int)GLMVIS_DEVICE_FAILED == FAILURE_DEVICE &&
                  (int)GLMVIS_OUT_OF_MEMORY == FAILURE_MEMORY && (int)GLMVIS_CANCELLED == FAILURE_CANCELLED,
              "an error's kind is its failure's");

static const failure FORKED = {FAILURE_REQUEST, "an encoder cannot be used after fork; open one in this process"};
static const failure CANCELLED = {FAILURE_CANCELLED, "it was cancelled"};

void *give_error(glmvis_error *error, const failure *why) {
    if (!error) return NULL;
    error->kind = (glmvis_error_kind)why->kind;
    memcpy(error->message, why->text, strlen(why->text) + 1);
    return NULL;
}

failure failure_of_error(const glmvis_error *error) {
    failure why;
    fail_as(&why, (failure_kind)error->kind, "%s", error->message);
    return why;
}

static bool parse_options(request_options *self, const char *const *options, failure *why) {
    *self = DEFAULT_REQUEST_OPTIONS;
    const option table[] = {REQUEST_OPTIONS(self),
                            FLAG_OPTION(NULL, "--on-device", &self->on_device, NULL),
                            FLAG_OPTION(NULL, "--in-parts", &self->in_parts, NULL),
                            {0}};
    return (options_set(table, options, why) && request_options_complete(self, why)) ||
           failure_classify(why, FAILURE_REQUEST);
}

glmvis_options *glmvis_options_parse(const char *const *options, glmvis_error *error) {
    failure why;
    request_options *self = malloc(sizeof *self);
    if (self ? parse_options(self, options, &why) : fail_out_of_memory(&why)) return self;
    free(self);
    return give_error(error, &why);
}

void glmvis_options_free(glmvis_options *options) { free(options); }

bool scheduler_accepts(const glmvis_encoder *self, const request_options *options, failure *why) {
    const stage stop = options->stop;
    if (!self->engine) return stop.kind == STAGE_PATCHES || fail(why, "this encoder has no weights");
    const int depth = engine_model(self->engine)->depth;
    if (stop.kind == STAGE_BLOCK && stop.block >= depth)
        return fail(why, "the option stage block:%d: these weights have blocks 0 to %d", stop.block, depth - 1);
    return !options->media.uses_default_budget || weights_check_default_budget(engine_weights(self->engine), why);
}

// A caller built against an earlier header has a shorter struct.
static bool copy_input(glmvis_input *out, const glmvis_input *input, failure *why) {
    if (!input || input->struct_size < offsetof(glmvis_input, context) + sizeof input->context)
        return fail(why, "an input must start as glmvis_path, glmvis_bytes or glmvis_rgb gives it");
    if (input->struct_size > sizeof *out) return fail(why, "this program needs a later release of libglmvis");
    const int sources = !!input->path + !!input->bytes + !!input->pixels + !!input->fetch;
    if (sources != 1) return fail(why, "an input needs exactly one of a path, bytes, pixels and `fetch`");
    if (input->frames < 0) return fail(why, "an input cannot have %d frames", input->frames);
    memcpy(out, input, input->struct_size);
    out->path = input->path ? strdup(input->path) : NULL;
    return out->path || !input->path || fail_out_of_memory(why);
}

static bool prepare(glmvis_request *request, const glmvis_input *input, const glmvis_options *options, failure *why) {
    if (options)
        request->options = *options;
    else
        parse_options(&request->options, NULL, why);
    return (scheduler_accepts(request->encoder, &request->options, why) && copy_input(&request->input, input, why)) ||
           failure_classify(why, FAILURE_REQUEST);
}

glmvis_request *glmvis_submit(glmvis_encoder *encoder, const glmvis_input *input, const glmvis_options *options,
                              glmvis_error *error) {
    glmvis_encoder *self = encoder;
    if (self->process != getpid()) return give_error(error, &FORKED);
    failure why;
    glmvis_request *request = calloc(1, sizeof *request);
    if (request) request->encoder = self;
    if (request ? !prepare(request, input, options, &why) : !fail_out_of_memory(&why)) {
        free(request);
        return give_error(error, &why);
    }
    request->references = 1;
    request->holds_input = true;
    pthread_cond_init(&request->changed, NULL);
    TAILQ_INIT(&request->outcomes);

    pthread_mutex_lock(&self->lock);
    self->references++;
    TAILQ_INSERT_TAIL(&self->every, request, every);
    request_move(request, &self->queued);
    if (self->broken) request_fail(request, &self->why);
    wake_decoder(self);
    pthread_mutex_unlock(&self->lock);
    return request;
}

static bool has_answer(const glmvis_request *request) {
    const outcome *first = TAILQ_FIRST(&request->outcomes);
    return request->failed || request->all_collected || (first && first->parts_left == 0);
}

static void await_answer(glmvis_request *request, double seconds) {
    glmvis_encoder *self = request->encoder;
    if (seconds == 0 || has_answer(request)) return;
    request->awaited = true;
    if (request->list == &self->queued) request_move(request, &self->awaited);
    wake_decoder(self);
    const struct timespec until = time_after(seconds > 0 ? seconds : 0);
    for (int late = 0; !late && !has_answer(request);)
        late = seconds > 0 ? pthread_cond_clockwait(&request->changed, &self->lock, CLOCK_MONOTONIC, &until)
                           : pthread_cond_wait(&request->changed, &self->lock);
}

static outcome *take_outcome(glmvis_request *request, glmvis_error *error) {
    glmvis_encoder *self = request->encoder;
    if (request->all_collected) return give_error(error, &(failure){FAILURE_REQUEST, "it has been collected already"});
    if (request->failed) return give_error(error, &request->why);
    if (!has_answer(request)) {
        if (error) *error = (glmvis_error){GLMVIS_NOT_READY, "it is not ready yet"};
        return NULL;
    }
    outcome *first = TAILQ_FIRST(&request->outcomes);
    TAILQ_REMOVE(&request->outcomes, first, link);
    request->all_collected = first->result.is_last;
    request->owed_bytes -= first->charged_bytes;
    self->result_bytes -= first->charged_bytes;
    if (comes_in_parts(request)) {
        request->parts_ahead--;
        request->tokens_ahead -= first->tokens;
    }
    wake_decoder(self);
    return first;
}

static bool finish_on_host(outcome *taken, const glmvis_request *request, const value_store *store, failure *why) {
    const request_options *options = &request->options;
    if (is_averaged(request) && !outcome_average(taken, options->form))
        return fail_as_not_finite(why, options->form.type);
    return !options->on_device || outcome_move_to_device(taken, store, why);
}

glmvis_result *glmvis_collect(glmvis_request *request, double seconds, glmvis_error *error) {
    glmvis_encoder *self = request->encoder;
    if (self->process != getpid()) return give_error(error, &FORKED);
    pthread_mutex_lock(&self->lock);
    await_answer(request, seconds);
    outcome *taken = take_outcome(request, error);
    const value_store store = self->store;
    pthread_mutex_unlock(&self->lock);
    if (!taken) return NULL;

    failure why;
    if (goes_by_host(request) && !finish_on_host(taken, request, &store, &why)) {
        outcome_free(taken);
        return give_error(error, &why);
    }
    if (taken->held_in.pool) taken->result.values = pinned_pool_view(taken->held_in.pool, taken->result.values);
    return &taken->result;
}

void glmvis_cancel(glmvis_request *request) {
    glmvis_encoder *self = request->encoder;
    if (self->process != getpid()) return;
    pthread_mutex_lock(&self->lock);
    request_fail(request, &CANCELLED);
    pthread_mutex_unlock(&self->lock);
}

void glmvis_request_free(glmvis_request *request) {
    if (!request || request->encoder->process != getpid()) return;
    glmvis_encoder *self = request->encoder;
    pthread_mutex_lock(&self->lock);
    request_fail(request, &CANCELLED);
    while (request->busy) pthread_cond_wait(&request->changed, &self->lock);
    if (request->holds_input) {
        request->busy = true;
        pthread_mutex_unlock(&self->lock);
        request_close_input(request);
        pthread_mutex_lock(&self->lock);
        request_end_input(request);
        wake_decoder(self);
    }
    TAILQ_REMOVE(&self->every, request, every);
    request_drop_reference(request);
    encoder_unlock_and_release(self);
}

glmvis_result *glmvis_encode(glmvis_encoder *encoder, const glmvis_input *input, const glmvis_options *options,
                             glmvis_error *error) {
    if (options && options->in_parts)
        return give_error(error, &(failure){FAILURE_REQUEST, "the option in_parts needs glmvis_submit"});
    glmvis_request *request = glmvis_submit(encoder, input, options, error);
    glmvis_result *result = request ? glmvis_collect(request, -1, error) : NULL;
    glmvis_request_free(request);
    return result;
}

void glmvis_result_free(glmvis_result *result) { outcome_free((outcome *)result); }
