// Collects each input's result from the encoder, and gives it to the store.
#include "encoder/commands/encode/queue.h"
#include "encoder/commands/request.h"
#include "encoder/formats/result_description.h"

#include <stdlib.h>

// Waits for the task's turn if the store wants one. Fails once the run has stopped, when no more may be written.
static bool enter_store(const task *work) {
    pipeline *self = work->shared;
    const bool in_order = self->options.target->order != WRITE_IN_ANY_ORDER;
    pthread_mutex_lock(&self->lock);
    while (in_order && self->turn < work->turn && !self->outcome.stopped)
        pthread_cond_wait(&self->turn_passed, &self->lock);
    const bool entered = !self->outcome.stopped;
    self->writing += entered;
    pthread_mutex_unlock(&self->lock);
    return entered;
}

static void pass_turn(const task *work) {
    pipeline *self = work->shared;
    pthread_mutex_lock(&self->lock);
    if (self->turn == work->turn) self->turn++;
    pthread_cond_broadcast(&self->turn_passed);
    pthread_mutex_unlock(&self->lock);
}

static void leave_store(pipeline *self, bool is_finished, size_t tokens) {
    pthread_mutex_lock(&self->lock);
    self->writing--;
    self->finished += is_finished;
    self->outcome.counts.tokens += (double)tokens;
    const bool may_be_over = self->outcome.stopped || self->finished == self->submitted;
    pthread_cond_signal(&self->may_submit);
    pthread_mutex_unlock(&self->lock);
    if (may_be_over) sem_post(&self->ended);
}

static bool write_rows(task *work, const glmvis_result *part, failure *why) {
    pipeline *self = work->shared;
    store *target = self->options.target;
    result *item = work->item;
    if (!item->begun) {
        describe_result(&item->what, item->source.path, part, self->options.settings);
        if (!target->begin(target, item, why)) return false;
    }
    if (part->is_last) describe_last_part(&item->what, part);
    if (target->order == WRITE_BEGIN_IN_ORDER && part->media == GLMVIS_IMAGE) pass_turn(work);
    return item->error || output_rows(&item->out, part->values, part->rows, why);
}

// The store takes over the item.
static bool end_result(task *work, failure *why) {
    pipeline *self = work->shared;
    result *item = work->item;
    work->item = NULL;
    if (item->error && !item->source.is_piped && !input_stamp(&item->source)) self->any_unaccounted = true;
    const bool ended = self->options.target->end(self->options.target, item, why);
    pass_turn(work);
    return ended;
}

static void end_request(task *work) {
    glmvis_request_free(work->request);
    work->request = NULL;
    if (work->read_error) result_fail(work->item, work->read_error);
}

// Sets *part to NULL if the input has failed. Fails if the encoder has.
static bool collect(task *work, glmvis_result **part, failure *why) {
    glmvis_error error;
    const bool was_submitted = work->request;
    *part = was_submitted ? glmvis_collect(work->request, -1, &error) : NULL;
    if (!*part || (*part)->is_last) end_request(work);
    if (*part || !was_submitted) return true;
    *why = failure_of_error(&error);
    reword_for_command_line(why);
    if (why->kind == FAILURE_DEVICE || why->kind == FAILURE_WEIGHTS) return false;
    result_fail(work->item, why->text);
    return true;
}

// Writes an input's next part, and ends its result if there is no more to write. Returns whether the run goes on.
static bool write_part(task *work, const glmvis_result *part) {
    pipeline *self = work->shared;
    if (!enter_store(work)) return false;
    failure why;
    bool written = !part || work->item->error || write_rows(work, part, &why);
    const bool is_over = written && (!part || work->item->error || part->is_last);
    const size_t tokens = is_over && !work->item->error ? described_tokens(&work->item->what) : 0;
    if (is_over) {
        glmvis_request_free(work->request);
        work->request = NULL;
        written = end_result(work, &why);
    }
    if (!written) pipeline_stop(self, &why);
    leave_store(self, is_over, tokens);
    return written;
}

static bool write_task(task *work) {
    bool goes_on = true;
    while (goes_on && work->item) {
        glmvis_result *part;
        failure why;
        if (!collect(work, &part, &why)) {
            pipeline_stop(work->shared, &why);
            return false;
        }
        goes_on = write_part(work, part);
        glmvis_result_free(part);
    }
    return goes_on;
}

static task *take(pipeline *self) {
    pthread_mutex_lock(&self->lock);
    while (STAILQ_EMPTY(&self->tasks) || self->outcome.stopped) pthread_cond_wait(&self->has_task, &self->lock);
    task *work = STAILQ_FIRST(&self->tasks);
    STAILQ_REMOVE_HEAD(&self->tasks, link);
    pthread_mutex_unlock(&self->lock);
    return work;
}

void *run_writer(void *shared) {
    pipeline *self = shared;
    const pipeline_options *options = &self->options;
    failure why;
    // A stream has one writer, which hashes the weights here while the first image is decoded and the device starts.
    if (options->target->options.kind->has_record && !settings_identify(options->settings, options->engine, &why)) {
        pipeline_stop(self, &why);
        return NULL;
    }
    for (bool goes_on = true; goes_on;) {
        task *work = take(self);
        goes_on = write_task(work);
        glmvis_request_free(work->request);
        if (work->item) result_free(work->item);
        free(work->read_error);
        free(work);
    }
    return NULL;
}
