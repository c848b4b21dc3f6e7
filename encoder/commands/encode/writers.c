// The pipeline's last stage: gives each encoded piece to the destination, and reports the inputs that failed.
#include "encoder/commands/encode/queue.h"

#include "base/allocate.h"
#include "base/messages.h"

#include <math.h>

static const char *not_finite(const settings *how) {
    if (how->form.type == TYPE_F16) return "its embedding is not finite as f16; try --dtype bf16 or f32";
    return "its embedding is not finite; try --precision exact, and check that the weights are undamaged";
}

static bool write_rows(destination *target, result *item, const void *values, size_t rows, failure *why) {
    if (!item->begun && !(item->begun = target->begin(target, item, why))) return false;
    return output_rows(&item->out, values, rows, why);
}

// A pooled video is one row too: the mean of its pairs' means, which all have the same number of tokens.
static bool add_to_mean(destination *target, const piece *part, failure *why) {
    task *owner = part->owner;
    const output_form *form = &target->how->form;
    const int columns = part->values.columns;
    if (!owner->sum) owner->sum = allocate(columns * sizeof *owner->sum);
    for (int i = 0; i < columns; i++) owner->sum[i] += ((const float *)part->values.values)[i];
    if (!part->last) return true;

    double squares = 0;
    for (int i = 0; i < columns; i++) squares += owner->sum[i] * owner->sum[i];
    const double divisor = form->normalize && squares > 0 ? sqrt(squares) : part->index + 1;
    float mean[OUT_WIDTH], stored[OUT_WIDTH];
    for (int i = 0; i < columns; i++) mean[i] = (float)(owner->sum[i] / divisor);
    values_narrow(stored, form->type, mean, columns);
    values_widen(mean, stored, form->type, columns);
    for (int i = 0; i < columns; i++)
        if (!isfinite(mean[i])) return owner->error = copy_text(not_finite(target->how)), true;
    return write_rows(target, &owner->item, stored, 1, why);
}

static bool write_piece(destination *target, const piece *part, failure *why) {
    task *owner = part->owner;
    if (!owner->error)
        owner->error = copy_text(part->error ? part->error : part->values.finite ? NULL : not_finite(target->how));
    if (!owner->error && !(is_partial_mean(part, target->how)
                               ? add_to_mean(target, part, why)
                               : write_rows(target, &owner->item, part->values.values, part->values.rows, why)))
        return false;
    if (!part->last) return true;
    const input *source = &owner->item.source;
    if (owner->error) say("%s: %s", source->kind == INPUT_STANDARD ? "standard input" : source->path, owner->error);
    return target->end(target, &owner->item, owner->error, why);
}

// The first piece that is encoded and has nothing to wait for. A video's pairs go in order to any destination.
static piece *next_writable(const pipeline *self) {
    if (self->outcome.stopped) return NULL;
    for (piece *part = TAILQ_FIRST(&self->pieces); part != self->unbatched; part = TAILQ_NEXT(part, link)) {
        if (part->state == PIECE_ENCODED && part->index == part->owner->pieces_written) return part;
        if (self->options.target->in_order) break;
    }
    return NULL;
}

static void retire(pipeline *self, piece *part) {
    task *owner = part->owner;
    progress *counts = &self->outcome.counts;
    if (!owner->error) counts->tokens += part->tokens;
    owner->pieces_written++;
    if (part->last) {
        *(owner->error ? &counts->failed : &counts->encoded) += 1;
        input_free(&owner->item.source);
        free(owner->item.what.times), free(owner->sum), free(owner->error), free(owner);
    }
    if (--*part->unwritten == 0) pthread_cond_broadcast(&self->batch_written);
    TAILQ_REMOVE(&self->pieces, part, link);
    free(part->error), free(part);
}

void *run_writer(void *shared) {
    pipeline *self = shared;
    const pipeline_options *options = &self->options;
    failure why;
    // A stream has one writer, which hashes the weights here while the first image is decoded and the device starts.
    if (options->target->kind->has_record && !settings_identify(options->how, options->motor, &why))
        return pipeline_stop(self, &why), NULL;

    pthread_mutex_lock(&self->lock);
    for (;;) {
        piece *part;
        while (!(part = next_writable(self))) pthread_cond_wait(&self->may_write, &self->lock);
        part->state = PIECE_WRITING;
        self->writing++;
        pthread_mutex_unlock(&self->lock);
        const bool written = write_piece(options->target, part, &why);
        if (!written) pipeline_stop(self, &why);
        pthread_mutex_lock(&self->lock);
        self->writing--;
        if (written) retire(self, part);
        if (self->outcome.stopped || TAILQ_EMPTY(&self->pieces)) sem_post(&self->ended);
    }
}
