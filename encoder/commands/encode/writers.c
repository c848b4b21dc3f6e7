// The pipeline's last stage: gives each encoded piece to the store.
#include "base/allocate.h"
#include "encoder/commands/encode/queue.h"

#include <math.h>

typedef struct {
    pipeline *shared;
    piece *part;
    bool has_turn;
} writing;

// Call it with the lock.
static void pass_turn(writing *work) {
    if (!work->has_turn) return;
    work->has_turn = work->shared->is_write_turn_taken = false;
    pthread_cond_signal(&work->shared->may_write);
}

static const char *not_finite(const encode_settings *settings) {
    if (settings->request.form.type == TYPE_F16) return "its embedding is not finite as f16; try --dtype bf16 or f32";
    return "its embedding is not finite; try --precision exact, and check that the weights are undamaged";
}

static bool write_rows(writing *work, const void *values, size_t rows, failure *why) {
    pipeline *self = work->shared;
    store *target = self->options.target;
    const task *owner = work->part->owner;
    result *item = owner->item;
    if (!item->begun && !target->begin(target, item, why)) return false;
    if (target->order == WRITE_BEGIN_IN_ORDER && !owner->is_video) {
        pthread_mutex_lock(&self->lock);
        pass_turn(work);
        pthread_mutex_unlock(&self->lock);
    }
    return item->error || output_rows(&item->out, values, rows, why);
}

// A pooled video is one row too: the mean of its pairs' means, which all have the same number of tokens.
static bool add_to_mean(writing *work, failure *why) {
    const piece *part = work->part;
    task *owner = part->owner;
    const encode_settings *settings = work->shared->options.settings;
    const int columns = part->values.columns;
    if (!owner->sum) owner->sum = allocate(columns * sizeof *owner->sum);
    for (int i = 0; i < columns; i++) owner->sum[i] += ((const float *)part->values.values)[i];
    if (!part->last) return true;

    double squares = 0;
    for (int i = 0; i < columns; i++) squares += owner->sum[i] * owner->sum[i];
    const double divisor = settings->request.form.normalize && squares > 0 ? sqrt(squares) : part->index + 1;
    float mean[OUT_WIDTH], stored[OUT_WIDTH];
    for (int i = 0; i < columns; i++) mean[i] = (float)(owner->sum[i] / divisor);
    values_narrow(stored, settings->request.form.type, mean, columns);
    values_widen(mean, stored, settings->request.form.type, columns);
    for (int i = 0; i < columns; i++)
        if (!isfinite(mean[i])) result_fail(owner->item, not_finite(settings));
    return owner->item->error || write_rows(work, stored, 1, why);
}

static bool end_result(pipeline *self, task *owner, failure *why) {
    result *item = owner->item;
    owner->item = NULL;
    if (item->error && item->source.kind != INPUT_STREAM && !input_stamp(&item->source)) self->any_unaccounted = true;
    return self->options.target->end(self->options.target, item, why);
}

static bool write_piece(writing *work, failure *why) {
    const piece *part = work->part;
    const encode_settings *settings = work->shared->options.settings;
    result *item = part->owner->item;
    if (part->error || !part->values.finite) result_fail(item, part->error ? part->error : not_finite(settings));
    // A video is as exact as the least exact of its pairs.
    if (part->index == 0 || part->arithmetic == PRECISION_HALF) item->what.arithmetic = part->arithmetic;
    if (!item->error &&
        !(is_partial_mean(part, settings) ? add_to_mean(work, why)
                                          : write_rows(work, part->values.values, part->values.rows, why)))
        return false;
    part->owner->failed = item->error;
    return !part->last || end_result(work->shared, part->owner, why);
}

// The first piece that is encoded and has nothing to wait for. A video's pairs go in order to any store.
static piece *next_writable(const pipeline *self) {
    if (self->outcome.stopped || self->is_write_turn_taken) return NULL;
    for (piece *part = TAILQ_FIRST(&self->pieces); part != self->unbatched; part = TAILQ_NEXT(part, link)) {
        if (part->state == PIECE_ENCODED && part->index == part->owner->pieces_written) return part;
        if (part->state != PIECE_WRITING && self->options.target->order != WRITE_IN_ANY_ORDER) break;
    }
    return NULL;
}

static void retire(pipeline *self, piece *part) {
    task *owner = part->owner;
    if (!owner->failed) self->outcome.counts.tokens += part->tokens;
    owner->pieces_written++;
    if (part->last) {
        free(owner->sum);
        free(owner);
    }
    if (--*part->unwritten == 0) pthread_cond_broadcast(&self->batch_written);
    TAILQ_REMOVE(&self->pieces, part, link);
    free(part->own_values);
    free(part->error);
    free(part);
}

void *run_writer(void *shared) {
    pipeline *self = shared;
    const pipeline_options *options = &self->options;
    failure why;
    // A stream has one writer, which hashes the weights here while the first image is decoded and the device starts.
    if (options->target->options.kind->has_record && !settings_identify(options->settings, options->motor, &why)) {
        pipeline_stop(self, &why);
        return NULL;
    }

    pthread_mutex_lock(&self->lock);
    for (writing work = {.shared = self};;) {
        while (!(work.part = next_writable(self))) pthread_cond_wait(&self->may_write, &self->lock);
        work.part->state = PIECE_WRITING;
        work.has_turn = self->is_write_turn_taken = options->target->order != WRITE_IN_ANY_ORDER;
        self->writing++;
        pthread_mutex_unlock(&self->lock);
        const bool written = write_piece(&work, &why);
        if (!written) pipeline_stop(self, &why);
        pthread_mutex_lock(&self->lock);
        self->writing--;
        pass_turn(&work);
        if (written) retire(self, work.part);
        if (self->outcome.stopped || TAILQ_EMPTY(&self->pieces)) sem_post(&self->ended);
    }
}
