// Moves requests and parts between the scheduler's lists, and keeps its counts true.
#include "encoder/core/queues.h"

#include <stdlib.h>

void request_move(glmvis_request *request, request_list *list) {
    if (request->list) TAILQ_REMOVE(request->list, request, link);
    if (list) TAILQ_INSERT_TAIL(list, request, link);
    request->list = list;
}

void request_close_input(glmvis_request *request) {
    media_close(request->source);
    request->source = NULL;
    const bool was_decoded = request->parts_read > 0 && request->parts_read == request->plan.parts;
    if (request->holds_input && request->input.release) request->input.release(request->input.context, was_decoded);
    request->holds_input = false;
}

void request_end_input(glmvis_request *request) {
    glmvis_encoder *self = request->encoder;
    self->unstarted -= request->is_unstarted;
    self->open_clips -= request->is_open_clip;
    self->decoding_bytes -= request->open_bytes;
    request->is_unstarted = false;
    request->is_open_clip = false;
    request->open_bytes = 0;
    request_move(request, NULL);
}

// Freeing a result can call the driver, but only a request that was given up still has one here.
void request_drop_reference(glmvis_request *request) {
    if (--request->references > 0) return;
    for (outcome *next; (next = TAILQ_FIRST(&request->outcomes));) {
        TAILQ_REMOVE(&request->outcomes, next, link);
        outcome_free(next);
    }
    pthread_cond_destroy(&request->changed);
    free((void *)request->described.times);
    free((void *)request->described.pages);
    free((void *)request->input.path);
    free(request);
}

static void free_part(part *self) {
    glmvis_encoder *encoder = self->request->encoder;
    encoder->parts--;
    encoder->decoding_bytes -= self->granted_bytes;
    request_drop_reference(self->request);
    canvas_free(&self->pixels);
    free(self);
}

static void withdraw_parts(const glmvis_request *request) {
    glmvis_encoder *self = request->encoder;
    for (part *next = TAILQ_FIRST(&self->running); next; next = TAILQ_NEXT(next, link))
        if (next->request == request && --next->interest->wanted_parts == 0) next->interest->abandoned = true;
    for (part *next = TAILQ_FIRST(&self->ready), *after; next; next = after) {
        after = TAILQ_NEXT(next, link);
        if (next->request != request) continue;
        TAILQ_REMOVE(&self->ready, next, link);
        self->unbatched_tokens -= next->tokens;
        free_part(next);
    }
}

void request_fail(glmvis_request *request, const failure *why) {
    glmvis_encoder *self = request->encoder;
    if (request->failed) return;
    request->failed = true;
    request->why = *why;
    self->result_bytes -= request->owed_bytes;
    request->owed_bytes = 0;
    if (request->list != &self->active) request_move(request, NULL);
    if (request->references > 1) withdraw_parts(request);
    pthread_cond_broadcast(&request->changed);
    pthread_cond_signal(&self->may_decode);
}

bool fail_as_not_finite(failure *why, value_type type) {
    if (type == TYPE_F16)
        return fail_as(why, FAILURE_INPUT, "its embedding is not finite as f16; try the option dtype bf16 or f32");
    return fail_as(why, FAILURE_INPUT, "its embedding is not finite; check that the weights are undamaged");
}

void part_end(part *self, const failure *why) {
    glmvis_request *request = self->request;
    if (why) {
        request_fail(request, why);
    } else if (!self->values.finite) {
        failure not_finite;
        fail_as_not_finite(&not_finite, self->values.form.type);
        request_fail(request, &not_finite);
    } else {
        self->target->result.redone += self->values.redone;
        if (--self->target->parts_left == 0) pthread_cond_broadcast(&request->changed);
    }
    if (!comes_in_parts(request)) {
        request->parts_ahead--;
        request->tokens_ahead -= self->tokens;
    }
    free_part(self);
}

bool part_allocate(part *self, const value_store *store, failure *why) {
    const glmvis_request *request = self->request;
    pthread_mutex_t *allocating = &request->encoder->allocating;
    const glmvis_result *result = &self->target->result;
    const bool on_device = request->options.on_device && !goes_by_host(request);
    pthread_mutex_lock(allocating);
    const bool allocated = result->values || outcome_allocate(self->target, store, on_device, why);
    if (allocated)
        self->values.values =
            (char *)result->values + values_bytes(self->values.form.type, self->first_row * result->columns);
    pthread_mutex_unlock(allocating);
    return allocated;
}

void encoder_break(glmvis_encoder *self, const failure *why) {
    if (!self->broken) self->why = *why;
    self->broken = true;
    for (glmvis_request *request = TAILQ_FIRST(&self->every); request; request = TAILQ_NEXT(request, every)) {
        const bool is_complete = request->list == NULL && request->references == 1;
        if (!is_complete) request_fail(request, &self->why);
    }
    pthread_cond_broadcast(&self->may_decode);
    pthread_cond_broadcast(&self->may_batch);
}
