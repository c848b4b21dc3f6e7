// The scheduler's state, which callers and its own threads share under one lock.
//
//     submit -> queued -> a decoder opens it -> active -> a decoder reads a part -> ready -> a batcher -> collect
//
// A part is one canvas: an image, or a pair of a clip's frames. No thread waits while it holds a request. One that may
// not go on yet stays in its list, so nothing can hold up the others.
//
// Two budgets bound the memory. Decoding's comes back as parts are encoded, whatever the callers do. The results' comes
// back only as callers collect, so a request that someone waits for may exceed it. Hence no order of collecting can
// deadlock.
#pragma once
#include "encoder/core/outcome.h"
#include "encoder/core/scheduler.h"
#include "encoder/media/media.h"

#include <pthread.h>

enum {
    MAX_DECODERS = 32,
    BATCHERS = 3, // one batch is on the card, the next is queued behind it, and the last is on its way out
};

typedef TAILQ_HEAD(request_list, glmvis_request) request_list;

struct glmvis_request {
    glmvis_encoder *encoder;
    glmvis_input input;
    request_options options;
    TAILQ_ENTRY(glmvis_request) every, link;
    request_list *list; // the one that `link` is in, or NULL
    pthread_cond_t changed;
    int references; // the caller's, and one for each part that is not yet encoded
    bool awaited;
    bool failed;
    failure why;

    // While `busy`, one decoder has these to itself, and needs no lock for them.
    bool busy;
    bool holds_input; // its `release` is still to be called
    media *source;
    media_plan plan;
    glmvis_result described;
    int parts_read;
    size_t rows_read;
    outcome *whole; // that all its parts go to, unless each has its own

    bool is_unstarted, is_open_clip; // which of the encoder's counts it is in
    size_t open_bytes;               // of decoding's budget, from its first part until its input is closed
    size_t owed_bytes;               // of the results' budget
    int parts_ahead, tokens_ahead;   // read, and not yet encoded or, if they are results of their own, collected
    TAILQ_HEAD(, outcome) outcomes;  // not yet collected, in order
    bool all_collected;
};

// A batch under way is given up once all of its parts' requests have failed.
typedef struct {
    int wanted_parts;
    atomic_bool abandoned;
} batch_interest;

typedef struct part {
    TAILQ_ENTRY(part) link;
    glmvis_request *request;
    outcome *target;
    size_t first_row; // within it
    canvas pixels;
    int tokens;
    size_t granted_bytes; // of decoding's budget
    embedding values;
    batch_interest *interest; // while it is in `running`
} part;

struct glmvis_encoder {
    engine *engine; // NULL if it serves only the patches stage
    pid_t process;
    glmvis_info info;

    pthread_mutex_t allocating; // held while a result is given its memory

    pthread_mutex_t lock;
    pthread_cond_t may_decode, may_batch;
    int references; // the caller's, and one for each request
    bool closing;
    bool broken; // by the device or the weights, or by closing; every request then fails
    failure why;
    bool knows_device;
    value_store store; // which does not change once it does
    request_list every, queued, awaited, active;
    TAILQ_HEAD(, part) ready, running;

    pthread_t decoders[MAX_DECODERS], batchers[BATCHERS];
    int decoder_limit, decoder_count, busy_decoders, batcher_count;
    tower_job *idle_jobs[BATCHERS]; // a stack, so that a further job is opened only when all are in use
    int idle_job_count, running_batches, batch_tokens;

    int unstarted, open_clips; // requests in `active`
    int parts, unbatched_tokens;
    size_t decoding_bytes, result_bytes;
};

void *run_batcher(void *encoder);
// Makes a loaded device known to the scheduler. Only the first call counts.
void encoder_adopt_device(glmvis_encoder *self, const tower *loaded);

// Frees an input that a request still holds. Call it without the lock, on a request that is `busy` for the caller.
void request_close_input(glmvis_request *request);

// A pooled clip's parts give their means in float32, which become one row when it is collected.
static inline bool is_averaged(const glmvis_request *request) {
    return request->options.form.pool && request->plan.kind == MEDIA_VIDEO;
}

// The values of these are finished on the host, wherever they are to end.
static inline bool goes_by_host(const glmvis_request *request) {
    return is_averaged(request) || request->options.stop.kind == STAGE_PATCHES;
}

static inline bool comes_in_parts(const glmvis_request *request) {
    return request->options.in_parts && request->plan.parts > 1 && !is_averaged(request);
}

// Gives the part's result its memory, unless it has that, and points the part's values into it. Call it without the
// lock.
bool part_allocate(part *self, const value_store *store, failure *why);

bool fail_as_not_finite(failure *why, value_type type);

// Call the rest with the lock.

bool start_decoder(glmvis_encoder *self, failure *why);
// Has a decoder look for work, and starts one if all are busy.
void wake_decoder(glmvis_encoder *self);
// NULL takes it out of its list.
void request_move(glmvis_request *request, request_list *list);
// Gives back what its open input counted for.
void request_end_input(glmvis_request *request);
// Only a request's first failure counts.
void request_fail(glmvis_request *request, const failure *why);
void request_drop_reference(glmvis_request *request);
// Frees a part that was encoded, or that failed if `why` is not NULL.
void part_end(part *self, const failure *why);
// Fails every request that is not complete, and all later ones.
void encoder_break(glmvis_encoder *self, const failure *why);
// Drops a reference, and lets the lock go.
void encoder_unlock_and_release(glmvis_encoder *self);
