// The pipeline's second stage: packs decoded pieces into batches by their tokens, and runs the tower on them.
#include "encoder/commands/encode/queue.h"

#include "base/allocate.h"
#include "encoder/commands/wording.h"

#include <string.h>

enum {
    MAX_BATCH_PIECES = 1024,
    // The values of the batches in hand take 16 kB a token. A single image past this goes alone.
    MAX_BATCHED_TOKENS = 65536,
    PATCHES_BATCH_TOKENS = 512,
};

typedef struct {
    tower *device; // NULL for the patches stage
    const encode_settings *settings;
    piece *pieces[MAX_BATCH_PIECES];
    int count, tokens;
    bool partial_means;
    batch_buffer buffer;
} batch;

// Looks at the decoded pieces at the front. Returns whether they should go now: either no more can join them, or the
// device has nothing else to do.
static bool gather(batch *next, const pipeline *self, int batch_tokens) {
    next->count = next->tokens = 0;
    bool full = false;
    piece *part = self->unbatched;
    for (; part && part->state == PIECE_DECODED; part = TAILQ_NEXT(part, link)) {
        const bool partial = is_partial_mean(part, self->options.settings);
        full = next->count > 0 && (next->count == MAX_BATCH_PIECES || next->tokens + part->tokens > batch_tokens ||
                                   partial != next->partial_means);
        if (full) break;
        next->pieces[next->count++] = part;
        next->tokens += part->tokens;
        next->partial_means = partial;
    }
    full |= next->tokens >= batch_tokens || (!part && self->decoders == 0);
    const bool fits = self->batched_tokens == 0 || self->batched_tokens + next->tokens <= MAX_BATCHED_TOKENS;
    return next->count > 0 && fits && (full || self->computing == 0) && !self->outcome.stopped;
}

static void take(batch *next, pipeline *self, int batch_tokens) {
    pthread_mutex_lock(&self->lock);
    while (!gather(next, self, batch_tokens)) pthread_cond_wait(&self->may_encode, &self->lock);
    self->unbatched = TAILQ_NEXT(next->pieces[next->count - 1], link);
    self->unbatched_tokens -= next->tokens;
    self->batched_tokens += next->tokens;
    self->computing++;
    next->buffer = self->idle_count ? self->idle[--self->idle_count] : (batch_buffer){0};
    pthread_cond_broadcast(&self->may_join);
    pthread_cond_signal(&self->may_encode); // there may be another batch behind this one
    pthread_mutex_unlock(&self->lock);
}

// As tower_encode, for the patches stage.
static bool cut_patches(batch *work, embedding *results, const canvas *canvases, int count, value_type type,
                        failure *why) {
    enum { TOKEN_VALUES = CELL_PATCHES * PATCH_VALUES };
    // Narrowed values lie behind the float32 ones.
    size_t total = 0;
    for (int i = 0; i < count; i++)
        total += (size_t)(canvases[i].width / CELL) * (canvases[i].height / CELL) * TOKEN_VALUES;
    free(work->buffer.patches);
    work->buffer.patches = malloc(total * sizeof(float) + (type == TYPE_F32 ? 0 : values_bytes(type, total)));
    if (!work->buffer.patches) return fail(why, "out of memory; lower --max-tokens");
    float *wide = (float *)work->buffer.patches;
    char *stored = (char *)(type == TYPE_F32 ? wide : wide + total);
    for (int i = 0; i < count; i++) {
        const int rows = canvases[i].width / PATCH * (canvases[i].height / PATCH);
        const size_t values = (size_t)rows * PATCH_VALUES;
        canvas_to_patches(wide, &canvases[i]);
        if (type != TYPE_F32) values_narrow(stored, type, wide, values);
        results[i] = (embedding){.values = stored, .rows = rows, .columns = PATCH_VALUES, .finite = true};
        wide += values;
        stored += values_bytes(type, values);
    }
    return true;
}

static output_form form_of(const batch *work) {
    return work->partial_means ? (output_form){.pool = true, .type = TYPE_F32} : work->settings->request.form;
}

static bool encode(batch *work, embedding *results, const canvas *canvases, int count, failure *why) {
    const output_form form = form_of(work);
    if (!work->device) return cut_patches(work, results, canvases, count, form.type, why);
    if (!work->buffer.job) work->buffer.job = tower_job_open(work->device, why);
    if (!work->buffer.job) return false;
    const stage stop = work->settings->request.stop;
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        results[i] = embedding_of(&canvases[i], stop, form);
        bytes += embedding_bytes(&results[i]);
    }
    free(work->buffer.patches);
    char *next = work->buffer.patches = malloc(bytes);
    if (!next) return fail_out_of_memory(why);
    for (int i = 0; i < count; i++) {
        results[i].values = next;
        next += embedding_bytes(&results[i]);
    }
    if (tower_encode(work->buffer.job, &(tower_batch){canvases, results, count, .stop = stop}, why)) return true;
    // Its buffers may have grown to take all the memory.
    tower_job_close(work->buffer.job);
    work->buffer.job = NULL;
    return false;
}

static bool can_encode_smallest_image(batch *work) {
    static const uint8_t black[3 * CELL * CELL];
    return encode(work, &(embedding){0}, &(canvas){{black, black}, CELL, CELL}, 1, &(failure){0});
}

// After its batch has failed. If the piece fails alone while the device still works, it is too large for it.
static bool encode_alone(batch *work, piece *part, failure *why) {
    if (!encode(work, &part->values, &part->pixels, 1, why)) {
        reword_for_command_line(why);
        part->error = copy_text(why->text);
        return can_encode_smallest_image(work);
    }
    const size_t bytes = values_bytes(form_of(work).type, (size_t)part->values.rows * part->values.columns);
    part->own_values = malloc(bytes);
    if (part->own_values)
        part->values.values = memcpy(part->own_values, part->values.values, bytes);
    else
        part->error = copy_text("out of memory; lower --max-tokens");
    return true;
}

static bool compute(batch *work, failure *why) {
    piece *pieces[MAX_BATCH_PIECES];
    canvas canvases[MAX_BATCH_PIECES];
    embedding results[MAX_BATCH_PIECES];
    int count = 0;
    for (int i = 0; i < work->count; i++) {
        if (work->pieces[i]->error) continue;
        pieces[count] = work->pieces[i];
        canvases[count++] = work->pieces[i]->pixels;
    }
    if (count == 0) return true;

    const bool together = encode(work, results, canvases, count, why);
    for (int i = 0; i < count; i++) {
        if (together)
            pieces[i]->values = results[i];
        else if (!encode_alone(work, pieces[i], why))
            return false;
        pieces[i]->arithmetic = work->device ? tower_backend(work->device)->arithmetic : PRECISION_EXACT;
        canvas_free(&pieces[i]->pixels);
    }
    return true;
}

// The writers take the values straight from the batch's buffer, so it is not free until they are done.
static void deliver(batch *work, pipeline *self) {
    int unwritten = work->count;
    pthread_mutex_lock(&self->lock);
    self->computing--;
    for (int i = 0; i < work->count; i++) {
        self->granted_bytes -= work->pieces[i]->granted_bytes;
        work->pieces[i]->unwritten = &unwritten;
        work->pieces[i]->state = PIECE_ENCODED;
    }
    pthread_cond_signal(&self->may_encode);
    pthread_cond_broadcast(&self->may_write);
    pthread_cond_broadcast(&self->may_join);
    while (unwritten > 0) pthread_cond_wait(&self->batch_written, &self->lock);
    self->batched_tokens -= work->tokens;
    self->idle[self->idle_count++] = work->buffer;
    pthread_mutex_unlock(&self->lock);
}

// Returns only if it fails.
static void encode_batches(pipeline *self, failure *why) {
    engine *motor = self->options.motor;
    batch work = {.device = motor ? engine_tower(motor, why) : NULL, .settings = self->options.settings};
    if (motor && !work.device) return;
    const int batch_tokens = motor ? tower_backend(work.device)->batch_tokens : PATCHES_BATCH_TOKENS;
    for (;;) {
        take(&work, self, batch_tokens);
        if (!compute(&work, why) || (motor && !weights_are_intact(engine_weights(motor), why))) break;
        deliver(&work, self);
    }
    tower_job_close(work.buffer.job);
}

void *run_encoder(void *shared) {
    failure why;
    encode_batches(shared, &why);
    pipeline_stop(shared, &why);
    return NULL;
}
