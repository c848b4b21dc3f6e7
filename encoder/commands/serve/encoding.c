#include "encoder/commands/serve/encoding.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/messages.h"
#include "base/threads.h"
#include "encoder/commands/wording.h"
#include "encoder/core/scheduler.h"
#include "encoder/formats/result_description.h"
#include "encoder/media/signature.h"

#include <sys/param.h>

encode_settings settings_of_form(const server *owner, output_form form) {
    encode_settings settings = owner->defaults;
    settings.streams = 0;
    settings.request.stop = (stage){.kind = STAGE_OUTPUT};
    settings.request.form = form;
    return settings;
}

static void report_broken(server *owner, const failure *why) {
    if (atomic_exchange(&owner->state, SERVER_BROKEN) == SERVER_BROKEN) return;
    say_failure(why);
    sem_post(&owner->should_stop);
}

static bool refuse_for(exchange *asked, const glmvis_error *error) {
    asked->why = failure_of_error(error);
    if (error->kind == GLMVIS_BAD_INPUT || error->kind == GLMVIS_BAD_REQUEST) return refuse_as(asked, HTTP_BAD_REQUEST);
    if (error->kind == GLMVIS_OUT_OF_MEMORY) return refuse_as(asked, HTTP_UNAVAILABLE);
    report_broken(asked->server, &asked->why);
    return refuse(asked, HTTP_SERVER_ERROR, "the encoder has failed; the server's log says why");
}

static bool check_answer_size(exchange *asked, double bytes) {
    const double limit = (double)asked->server->limits.answer_bytes;
    return bytes <= limit || refuse(asked, HTTP_TOO_LARGE,
                                    "the answer would take at least %s, and this server's limit is %s; ask for less, "
                                    "as with the option max_tokens",
                                    readable_bytes(bytes).text, readable_bytes(limit).text);
}

// Refuses by the images' headers what would otherwise be refused after its encoding.
static bool check_image_sizes(exchange *asked, const encoding *work) {
    const image_options *options = &work->settings->request.media.image;
    const image_plan largest = {.canvas_width = CELL * MIN(options->max_tokens, MAX_BATCH_TOKENS),
                                .canvas_height = CELL};
    description what;
    describe_image(&what, NULL, &largest, work->settings);
    if (work->count * output_size(work->kind, &what, work->settings) <= (double)asked->server->limits.answer_bytes)
        return true;
    double bytes = 0;
    for (const span *file = work->files; file < work->files + work->count; file++) {
        image_plan plan;
        if (!image_inspect(&plan, file->data, file->size, options, &(failure){0})) continue;
        describe_image(&what, NULL, &plan, work->settings);
        bytes += output_size(work->kind, &what, work->settings);
    }
    return check_answer_size(asked, bytes);
}

static bool enter_queue(exchange *asked, int count) {
    server *owner = asked->server;
    for (int queued = owner->queued_inputs; queued + count <= owner->limits.queued_inputs;)
        if (atomic_compare_exchange_weak(&owner->queued_inputs, &queued, queued + count)) return true;
    return refuse(asked, HTTP_UNAVAILABLE, "the queue is full; try again");
}

static glmvis_result *await_part(exchange *asked, glmvis_request *request) {
    glmvis_error error = {.kind = GLMVIS_NOT_READY};
    while (error.kind == GLMVIS_NOT_READY) {
        if (!exchange_check_client(asked)) return NULL;
        glmvis_result *part = glmvis_collect(request, WATCH_SECONDS, &error);
        if (!part) continue;
        arrput(asked->results, part);
        return part;
    }
    refuse_for(asked, &error);
    return NULL;
}

// The text may quote the file, so only what a header can hold is kept.
static void note_damage(exchange *asked, const char *damage) {
    snprintf(asked->damage, sizeof asked->damage, "%s", damage);
    for (char *letter = asked->damage; *letter; letter++)
        if (*letter < ' ' || *letter > '~') *letter = '?';
}

// A clip or a document comes in parts, so that it can be refused by its first.
static bool collect_input(exchange *asked, const encoding *work, glmvis_request *request, double *answer_bytes) {
    const glmvis_result *part = await_part(asked, request);
    if (!part) return false;
    if (work->is_one_row_each && part->total_rows > 1)
        return refuse(asked, HTTP_BAD_REQUEST, "it has several pages, and so no one embedding; send it to /embed");
    description what;
    describe_result(&what, NULL, part, work->settings);
    const size_t tokens = described_tokens(&what);
    *answer_bytes += output_size(work->kind, &what, work->settings);
    description_free(&what);
    const size_t value_bytes = values_bytes(work->settings->request.form.type, part->total_rows * part->columns);
    if (!check_answer_size(asked, *answer_bytes) || !exchange_hold(asked, value_bytes)) return false;

    while (part && !part->is_last) part = await_part(asked, request);
    if (!part) return false;
    if (part->damage) note_damage(asked, part->damage);
    asked->server->encoded_inputs++;
    asked->server->encoded_tokens += tokens;
    return true;
}

static bool submit_all(exchange *asked, const encoding *work, glmvis_request **requests) {
    for (int i = 0; i < work->count; i++) {
        glmvis_error error;
        const glmvis_input input = glmvis_bytes(work->files[i].data, work->files[i].size);
        requests[i] = glmvis_submit(asked->server->encoder, &input, &work->settings->request, &error);
        if (!requests[i]) return refuse_for(asked, &error);
    }
    return true;
}

static bool collect_all(exchange *asked, const encoding *work, glmvis_request **requests) {
    double answer_bytes = 0;
    for (int i = 0; i < work->count; i++) {
        if (collect_input(asked, work, requests[i], &answer_bytes)) continue;
        if (!work->list_name || asked->status != HTTP_BAD_REQUEST) return false;
        return fail(&asked->why, "%s[%d]: %s", work->list_name, i, asked->why.text);
    }
    return true;
}

static bool run_requests(exchange *asked, const encoding *work) {
    glmvis_request **requests = allocate(work->count * sizeof(glmvis_request *));
    const bool encoded = submit_all(asked, work, requests) && collect_all(asked, work, requests);
    // From the back, so that none starts in the room that an earlier one leaves.
    for (int i = work->count - 1; i >= 0; i--) glmvis_request_free(requests[i]);
    free(requests);
    return encoded;
}

static bool has_clip_or_pdf(const encoding *work) {
    for (int i = 0; i < work->count; i++) {
        const signature kind = signature_of(span_part(work->files[i], 0, SIGNATURE_BYTES));
        if (kind == SIGNATURE_VIDEO || kind == SIGNATURE_PDF) return true;
    }
    return false;
}

// The library opens every clip that someone waits for, and here someone waits for each.
static bool run_in_clip_place(exchange *asked, const encoding *work) {
    while (exchange_check_client(asked)) {
        const struct timespec until = time_after(WATCH_SECONDS);
        if (sem_clockwait(&asked->server->clip_places, CLOCK_MONOTONIC, &until) != 0) continue;
        const bool encoded = run_requests(asked, work);
        sem_post(&asked->server->clip_places);
        return encoded;
    }
    return false;
}

bool encode_inputs(exchange *asked, const encoding *work) {
    work->settings->request.in_parts = true;
    if (!request_options_complete(&work->settings->request, &asked->why)) return refuse_as(asked, HTTP_BAD_REQUEST);
    if (!check_image_sizes(asked, work) || !enter_queue(asked, work->count)) return false;
    const bool encoded = has_clip_or_pdf(work) ? run_in_clip_place(asked, work) : run_requests(asked, work);
    asked->server->queued_inputs -= work->count;
    return encoded;
}
