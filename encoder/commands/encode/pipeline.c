// Starts the pipeline's threads, and watches over them until the work is done or has to stop.
#include "base/messages.h"
#include "base/threads.h"
#include "encoder/commands/encode/capacity.h"
#include "encoder/commands/encode/queue.h"

#include <omp.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_WRITERS = 8 }; // one thread fills the page cache at 1 to 4 GB/s, and a fast card gives over 2

static const double TICK_SECONDS = 0.2;

// Static, for the signal handler's sake.
static pipeline shared = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .may_submit = PTHREAD_COND_INITIALIZER,
    .has_task = PTHREAD_COND_INITIALIZER,
    .turn_passed = PTHREAD_COND_INITIALIZER,
    .tasks = STAILQ_HEAD_INITIALIZER(shared.tasks),
};
static atomic_int caught_signal;

void pipeline_stop(pipeline *self, const failure *why) {
    pthread_mutex_lock(&self->lock);
    if (!self->outcome.stopped) self->outcome.why = *why;
    self->outcome.stopped = true;
    pthread_mutex_unlock(&self->lock);
    sem_post(&self->ended);
}

static void catch_signal(int number) {
    caught_signal = number;
    sem_post(&shared.ended);
}

static void settle(void *context, const result *item) {
    pipeline *self = context;
    const input *source = &item->source;
    const char *shown = input_shown_path(source);
    if (item->error) say("%s: %s", shown, item->error);
    if (!item->error && item->what.damage) say("%s: encoded in spite of damage: %s", shown, item->what.damage);
    progress *counts = &self->outcome.counts;
    pthread_mutex_lock(&self->lock);
    *(item->error ? &counts->failed : &counts->encoded) += 1;
    pthread_mutex_unlock(&self->lock);
    failure why;
    if (!answers_give(self->replies, source, item->error, 0, &why)) pipeline_stop(self, &why);
}

static void stop_for_store(void *context, const failure *why) { pipeline_stop(context, why); }

void pipeline_connect(store_options *options) {
    options->listener = (store_listener){settle, stop_for_store, &shared};
    options->cancelled = &caught_signal;
}

static bool start_threads(pipeline *self, void *(*run)(void *), int count, failure *why) {
    for (pthread_t thread; count > 0; count--) {
        if (!thread_start(&thread, run, self, why)) return false;
        pthread_detach(thread);
    }
    return true;
}

static bool start(pipeline *self, failure *why) {
    const inputs *sources = self->options.sources;
    const int most = sources->open_ended ? INT_MAX : (int)MIN(sources->listed.count, INT_MAX);
    const int writers =
        self->options.target->order == WRITE_ONE_AT_A_TIME ? 1 : MIN(omp_get_max_threads(), MAX_WRITERS);
    self->has_submitted_all = most == 0;
    self->outcome.counts.to_do = sources->open_ended ? 0 : sources->listed.count;
    if (most == 0) return true;
    // A device that cannot start ends the run at once, even if the first input is slow to come.
    return start_threads(self, run_submitter, 1, why) && start_threads(self, run_writer, MIN(writers, most), why) &&
           (!self->options.engine || engine_tower(self->options.engine, why));
}

// Call it with the lock.
static bool is_over(pipeline *self) {
    self->outcome.stopped |= caught_signal != 0;
    // A write to a stream is not awaited: a pipe that nobody reads would hold it for ever.
    if (self->outcome.stopped) return self->writing == 0 || !self->options.target->resumable;
    return self->has_submitted_all && self->finished == self->submitted;
}

static pipeline_outcome await_end(pipeline *self) {
    for (;;) {
        pthread_mutex_lock(&self->lock);
        const bool over = is_over(self);
        const pipeline_outcome now = self->outcome;
        pthread_mutex_unlock(&self->lock);
        if (over) return now;
        const struct timespec until = time_after(TICK_SECONDS);
        if (sem_clockwait(&self->ended, CLOCK_MONOTONIC, &until) && self->options.show_progress)
            progress_show(&now.counts);
    }
}

// Every input has been through. That is not the end of a run whose list broke off, or that found nothing.
static bool has_ended(const pipeline *self, failure *why) {
    const inputs *sources = self->options.sources;
    if (sources->broken.text[0]) return fail(why, "%s", sources->broken.text);
    return self->submitted || inputs_any_found(sources, why);
}

static void close_store(pipeline *self, run_ending ending, store_report *report) {
    store *target = self->options.target;
    const bool complete = ending == RUN_ENDED && !self->options.sources->incomplete && !self->any_unaccounted;
    failure why;
    if (!target->close(target, ending, complete, report, &why)) pipeline_stop(self, &why);
}

void pipeline_run(pipeline_outcome *outcome, const pipeline_options *options) {
    pipeline *self = &shared;
    self->options = *options;
    self->wanted = options->settings->request;
    self->wanted.in_parts = true;
    self->outcome.counts.started = omp_get_wtime();
    if (options->sources->list.stream == stdin && options->target->describe)
        self->replies = answers_open(options->target);
    options->sources->keeps_documents_whole = !options->target->resumable;
    sem_init(&self->ended, 0, 0);
    const struct sigaction catching = {.sa_handler = catch_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &catching, NULL);
    sigaction(SIGTERM, &catching, NULL);
    signal(SIGPIPE, SIG_IGN); // a closed pipe then fails like any other write

    failure why = {0};
    const bool admitted = admit_listed_inputs(self, &why);
    if (!admitted || !results_will_fit(options->target, options->sources, &why) || !start(self, &why))
        pipeline_stop(self, &why);
    run_ending ending = admitted ? RUN_STOPPED : RUN_REFUSED;
    if (!await_end(self).stopped) {
        if (has_ended(self, &why))
            ending = RUN_ENDED;
        else
            pipeline_stop(self, &why);
    }
    store_report report = {0};
    close_store(self, ending, &report);
    show_status("");

    pthread_mutex_lock(&self->lock);
    *outcome = self->outcome;
    outcome->has_seen_all = self->has_submitted_all;
    pthread_mutex_unlock(&self->lock);
    outcome->report = report;
    outcome->signal = caught_signal;
}
