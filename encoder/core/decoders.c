// The scheduler's first stage: opens inputs and reads their parts, side by side, within the budgets of memory.
#include "base/threads.h"
#include "encoder/core/queues.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

// The inputs being decoded and the canvases that wait share this. One that needs more by itself goes alone.
#define DECODING_BUDGET ((size_t)1536 << 20)
// For the results that are under way or not yet collected.
#define RESULT_BUDGET ((size_t)1536 << 20)

enum {
    // Half a second of a fast card's work. Running further ahead only takes cores from its start-up.
    LOOKAHEAD_TOKENS = 65536,
    MAX_OPEN_CLIPS = 8,
    // Decoders yield to the threads that feed the card.
    NICENESS = 5,
};

// What a request's next part will give.
static embedding shape_of_part(const glmvis_request *request, int index) {
    const extent size = media_part_at(request->source, index).canvas;
    const output_form form = is_averaged(request) ? (output_form){.pool = true} : request->options.form;
    return embedding_of(&(canvas){.width = size.width, .height = size.height}, request->options.stop, form);
}

// What reading a request's next part takes from the budgets.
typedef struct {
    int tokens;
    size_t open_bytes, canvas_bytes, result_bytes;
} demand;

static demand demand_of(const glmvis_request *request) {
    const int index = request->parts_read;
    const extent size = media_part_at(request->source, index).canvas;
    const size_t pixels = (size_t)size.width * size.height;
    embedding shape = shape_of_part(request, index);
    const size_t rows = comes_in_parts(request) ? (size_t)shape.rows : index ? 0 : request->described.total_rows;
    return (demand){
        .tokens = (int)(pixels / CELL / CELL),
        .open_bytes = index ? 0 : request->plan.peak_bytes,
        .canvas_bytes = pixels * 3 * (request->plan.kind == MEDIA_VIDEO ? 2 : 1),
        // One long clip must leave room for other requests.
        .result_bytes = MIN(values_bytes(shape.form.type, rows * shape.columns), RESULT_BUDGET / 4),
    };
}

// What holds back this request alone, perhaps for as long as its caller likes.
static bool may_go_on(const glmvis_request *request, demand next) {
    const glmvis_encoder *self = request->encoder;
    // A clip keeps only enough in hand to keep the device busy, so that a later request has little to wait for.
    if (request->parts_ahead >= BATCHERS && request->tokens_ahead >= BATCHERS * self->batch_tokens) return false;
    if (request->awaited) return true;
    if (request->is_unstarted && request->plan.parts > 1 && self->open_clips >= MAX_OPEN_CLIPS) return false;
    return next.result_bytes == 0 || self->result_bytes + next.result_bytes <= RESULT_BUDGET;
}

// What the parts in hand give back by themselves.
static bool has_room(const glmvis_encoder *self, demand next) {
    return self->parts == 0 || (self->decoding_bytes + next.open_bytes + next.canvas_bytes <= DECODING_BUDGET &&
                                self->unbatched_tokens < LOOKAHEAD_TOKENS);
}

static glmvis_request *next_request(const glmvis_encoder *self) {
    bool is_full = false;
    for (glmvis_request *request = TAILQ_FIRST(&self->active); request; request = TAILQ_NEXT(request, link)) {
        if (request->busy) continue;
        if (request->failed) return request;
        if (is_full) continue; // smaller ones may not overtake, or a large one would starve
        const demand next = demand_of(request);
        if (!may_go_on(request, next)) continue;
        if (has_room(self, next)) return request;
        is_full = true;
    }
    if (!TAILQ_EMPTY(&self->awaited)) return TAILQ_FIRST(&self->awaited);
    // An opened file is in memory, outside the budget until its first part is read.
    return self->unstarted < self->decoder_limit ? TAILQ_FIRST(&self->queued) : NULL;
}

static bool open_source(glmvis_request *request, failure *why) {
    const glmvis_input *input = &request->input;
    media_source source = {.path = input->path,
                           .bytes = input->bytes,
                           .size = input->byte_count,
                           .pixels = {input->pixels, input->width, input->height, input->channels, input->frames}};
    glmvis_error error = {GLMVIS_BAD_INPUT, "it could not be fetched"};
    if (input->fetch && input->fetch(input->context, (const void **)&source.bytes, &source.size, &error) != 0)
        return fail(why, "%.*s", (int)sizeof error.message - 1, error.message);
    request->source = media_open(&source, &request->options.media, why);
    return request->source != NULL;
}

static glmvis_page page_of(const glmvis_request *request, int index) {
    const media_part part = media_part_at(request->source, index);
    return (glmvis_page){part.page,
                         part.size.width,
                         part.size.height,
                         {1, part.canvas.height / PATCH, part.canvas.width / PATCH},
                         .rows = shape_of_part(request, index).rows};
}

// By the part that has just been read.
static void describe_sizes(glmvis_request *request) {
    const glmvis_page page = page_of(request, request->parts_read);
    glmvis_result *described = &request->described;
    described->width = page.width;
    described->height = page.height;
    memcpy(described->grid_thw, page.grid_thw, sizeof page.grid_thw);
    if (request->plan.kind == MEDIA_VIDEO) described->grid_thw[0] = request->plan.parts;
}

static bool describe_times(glmvis_request *request, failure *why) {
    double *times = malloc(request->plan.parts * sizeof *times);
    if (!times) return fail_out_of_memory(why);
    for (int i = 0; i < request->plan.parts; i++) times[i] = media_part_at(request->source, i).time;
    request->described.media = GLMVIS_VIDEO;
    request->described.times = times;
    return true;
}

static bool describe_pages(glmvis_request *request, failure *why) {
    glmvis_page *pages = malloc(request->plan.parts * sizeof *pages);
    if (!pages) return fail_out_of_memory(why);
    for (int i = 0; i < request->plan.parts; i++) {
        pages[i] = page_of(request, i);
        pages[i].first_row = i ? pages[i - 1].first_row + pages[i - 1].rows : 0;
    }
    request->described.media = GLMVIS_DOCUMENT;
    request->described.pages = pages;
    request->described.page_count = request->plan.parts;
    return true;
}

static bool describe(glmvis_request *request, failure *why) {
    request->plan = media_plan_of(request->source);
    const embedding first = shape_of_part(request, 0);
    glmvis_result *described = &request->described;
    *described = (glmvis_result){.columns = first.columns, .dtype = (glmvis_dtype)first.form.type};
    for (int i = 0; i < request->plan.parts; i++) described->total_rows += shape_of_part(request, i).rows;
    if (request->plan.kind == MEDIA_VIDEO) return describe_times(request, why);
    return request->plan.kind != MEDIA_DOCUMENT || describe_pages(request, why);
}

static void open_request(glmvis_request *request) {
    glmvis_encoder *self = request->encoder;
    request_move(request, &self->active);
    request->is_unstarted = true;
    self->unstarted++;
    wake_decoder(self);
    pthread_mutex_unlock(&self->lock);

    failure why;
    const bool opened = open_source(request, &why) && describe(request, &why);

    pthread_mutex_lock(&self->lock);
    if (opened) return;
    failure_classify(&why, FAILURE_INPUT);
    request_fail(request, &why);
}

static void grant(part *next, demand needs) {
    glmvis_request *request = next->request;
    glmvis_encoder *self = request->encoder;
    if (request->is_unstarted) {
        request->is_unstarted = false;
        request->is_open_clip = request->plan.parts > 1;
        self->unstarted--;
        self->open_clips += request->is_open_clip;
    }
    next->tokens = needs.tokens;
    next->granted_bytes = needs.canvas_bytes;
    request->references++;
    request->open_bytes += needs.open_bytes;
    request->owed_bytes += needs.result_bytes;
    request->parts_ahead++;
    request->tokens_ahead += needs.tokens;
    self->parts++;
    self->unbatched_tokens += needs.tokens;
    self->decoding_bytes += needs.open_bytes + needs.canvas_bytes;
    self->result_bytes += needs.result_bytes;
}

// Finds the part its place in a result, which is a new one unless an earlier part has begun the whole.
static bool place(part *next, demand needs, failure *why) {
    glmvis_request *request = next->request;
    const bool alone = comes_in_parts(request);
    next->first_row = alone ? 0 : request->rows_read;
    next->target = request->whole ? request->whole : outcome_create(&request->described);
    if (!next->target) return fail_out_of_memory(why);
    if (request->whole) return true;

    // Only the first part tells of the pages.
    free((void *)request->described.pages);
    request->described.pages = NULL;
    request->described.page_count = 0;

    outcome *begun = next->target;
    begun->uses_levels = request->plan.uses_levels;
    begun->uses_dpi = request->plan.uses_dpi;
    begun->parts_left = alone ? 1 : request->plan.parts;
    begun->charged_bytes = needs.result_bytes;
    begun->tokens = needs.tokens;
    begun->result.rows = alone ? (size_t)next->values.rows : begun->result.total_rows;
    begun->result.is_last = !alone || request->parts_read + 1 == request->plan.parts;
    request->whole = alone ? NULL : begun;
    return true;
}

// The patches stage needs no tower, so it ends here.
static bool cut_patches(part *next, failure *why) {
    embedding *values = &next->values;
    if (!part_allocate(next, &(value_store){0}, why) ||
        !canvas_to_stored_patches(values->values, values->form.type, &next->pixels, why))
        return false;
    values->finite = true;
    return true;
}

static void end_input(glmvis_request *request, outcome *last) {
    const char *damage = media_damage(request->source);
    if (damage) {
        snprintf(last->damage, sizeof last->damage, "%s", damage);
        last->result.damage = last->damage;
    }
    request_close_input(request);
}

static bool decode(part *next, demand needs, failure *why) {
    glmvis_request *request = next->request;
    next->values = shape_of_part(request, request->parts_read);
    if (!media_read(request->source, &next->pixels, why)) return false;
    describe_sizes(request);
    if (!place(next, needs, why)) return false;
    request->rows_read += next->values.rows;
    request->parts_read++;
    if (request->parts_read == request->plan.parts) end_input(request, next->target);
    return request->options.stop.kind != STAGE_PATCHES || cut_patches(next, why);
}

static void read_part(glmvis_request *request) {
    glmvis_encoder *self = request->encoder;
    failure why;
    part *next = malloc(sizeof *next);
    if (!next) {
        fail_out_of_memory(&why);
        return request_fail(request, &why);
    }
    *next = (part){.request = request};
    const demand needs = demand_of(request);
    grant(next, needs);
    request_move(request, &self->active); // to the back, so that clips take turns
    wake_decoder(self);
    pthread_mutex_unlock(&self->lock);

    const bool decoded = decode(next, needs, &why) || failure_classify(&why, FAILURE_INPUT);

    pthread_mutex_lock(&self->lock);
    if (next->target && next->first_row == 0) TAILQ_INSERT_TAIL(&request->outcomes, next->target, link);
    if (!request->source) request_end_input(request);
    if (decoded && !request->failed && request->options.stop.kind != STAGE_PATCHES) {
        TAILQ_INSERT_TAIL(&self->ready, next, link);
    } else {
        self->unbatched_tokens -= next->tokens;
        part_end(next, !decoded ? &why : request->failed ? &request->why : NULL);
    }
}

static void close_failed(glmvis_request *request) {
    glmvis_encoder *self = request->encoder;
    pthread_mutex_unlock(&self->lock);
    request_close_input(request);
    pthread_mutex_lock(&self->lock);
    request_end_input(request);
}

// Each of these steps is called with the lock, and lets it go while it works.
static void serve(glmvis_request *request) {
    glmvis_encoder *self = request->encoder;
    request->busy = true;
    self->busy_decoders++;
    if (request->failed)
        close_failed(request);
    else if (!request->source)
        open_request(request);
    else
        read_part(request);
    self->busy_decoders--;
    request->busy = false;
    if (request->failed) pthread_cond_broadcast(&request->changed); // its caller may be waiting to free it
    if (!TAILQ_EMPTY(&self->ready)) pthread_cond_signal(&self->may_batch);
}

static void *run_decoder(void *encoder) {
    glmvis_encoder *self = encoder;
    // Any thread may have started this one. On Linux a priority is of one thread alone.
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, self->process) + NICENESS);
    omp_set_num_threads(self->decoder_limit);
    pthread_mutex_lock(&self->lock);
    for (glmvis_request *request; (request = next_request(self)) || !self->closing;) {
        if (request)
            serve(request);
        else
            pthread_cond_wait(&self->may_decode, &self->lock);
    }
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

bool start_decoder(glmvis_encoder *self, failure *why) {
    if (!thread_start(&self->decoders[self->decoder_count], run_decoder, self, why)) return false;
    self->decoder_count++;
    return true;
}

// A decoder that finds work calls this too, so one call wakes as many as there is work for.
void wake_decoder(glmvis_encoder *self) {
    if (self->closing || !next_request(self)) return;
    if (self->busy_decoders < self->decoder_count)
        pthread_cond_signal(&self->may_decode);
    else if (self->decoder_count < self->decoder_limit)
        start_decoder(self, &(failure){0}); // if it cannot, the others do the work
}
