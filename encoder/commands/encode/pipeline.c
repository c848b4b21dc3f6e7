// Starts the pipeline's threads, and watches over them until the work is done or has to stop.
#include "base/messages.h"
#include "encoder/commands/encode/capacity.h"
#include "encoder/commands/encode/queue.h"

#include <omp.h>
#include <signal.h>
#include <sys/param.h>
#include <time.h>

enum {
    MAX_DECODERS = 32, // each may hold a file of LARGE_FILE_BYTES outside the budget
    MAX_WRITERS = 8,   // one thread fills the page cache at 1 to 4 GB/s, and a fast card gives over 2
    TICK_NS = 200000000,
};

static pipeline shared = {
    .feed = PTHREAD_MUTEX_INITIALIZER,
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .may_join = PTHREAD_COND_INITIALIZER,
    .may_encode = PTHREAD_COND_INITIALIZER,
    .may_write = PTHREAD_COND_INITIALIZER,
    .batch_written = PTHREAD_COND_INITIALIZER,
    .pieces = TAILQ_HEAD_INITIALIZER(shared.pieces),
};
static _Atomic int caught_signal;

bool settings_identify(settings *how, engine *motor, failure *why) {
    if (!motor || how->fingerprint) return true;
    const char *fingerprint = weights_fingerprint(engine_weights(motor));
    const backend *device = engine_backend(motor, why);
    if (!device) return false;
    how->fingerprint = fingerprint;
    how->stand_in = weights_are_stand_in(engine_weights(motor));
    how->backend = device->kind;
    how->arithmetic = device->arithmetic;
    return true;
}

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

// Drops the listed inputs that need no work. One refusal stops the run, before anything has been spent on it.
static bool admit_listed(pipeline *self, failure *why) {
    destination *target = self->options.target;
    inputs *sources = self->options.sources;
    input_list to_do = {0};
    admission verdict = ADMIT_TO_DO;
    input_list_rewind(&sources->listed);
    for (input item; verdict != ADMIT_REFUSED && !caught_signal && input_list_next(&sources->listed, &item);
         input_free(&item)) {
        verdict = target->admit(target, &item, why);
        if (verdict == ADMIT_REFUSED) fail(why, "%s: %s", item.path, why->text);
        if (verdict == ADMIT_TO_DO) input_list_add(&to_do, &item);
        self->outcome.counts.finished_before += verdict == ADMIT_FINISHED;
    }
    input_list_free(&sources->listed), sources->listed = to_do;
    return verdict != ADMIT_REFUSED && !caught_signal;
}

static bool start_threads(pipeline *self, void *(*run)(void *), int count, failure *why) {
    for (pthread_t thread; count > 0; count--, pthread_detach(thread))
        if (pthread_create(&thread, NULL, run, self))
            return fail(why, "cannot start a thread; raise the limit on processes (ulimit -u)");
    return true;
}

static bool start(pipeline *self, failure *why) {
    const inputs *sources = self->options.sources;
    const int cores = omp_get_max_threads();
    const int most = sources->open_ended ? INT_MAX : (int)MIN(sources->listed.count, INT_MAX);
    const int decoders = MIN(MIN(cores, MAX_DECODERS), most);
    const int writers = self->options.target->in_order ? 1 : MIN(MIN(cores, MAX_WRITERS), most);
    self->decoders = decoders;
    self->outcome.counts.to_do = sources->open_ended ? 0 : sources->listed.count;
    return most == 0 ||
           (start_threads(self, run_decoder, decoders, why) && start_threads(self, run_encoder, ENCODERS, why) &&
            start_threads(self, run_writer, writers, why));
}

// Call it with the lock.
static bool is_over(pipeline *self) {
    pipeline_outcome *outcome = &self->outcome;
    if (caught_signal) outcome->signal = caught_signal, outcome->stopped = true;
    // A write to a stream is not awaited: a pipe that nobody reads would hold it for ever.
    if (outcome->stopped) return self->writing == 0 || !self->options.target->resumable;
    return self->decoders == 0 && TAILQ_EMPTY(&self->pieces);
}

void pipeline_run(pipeline_outcome *outcome, const pipeline_options *options) {
    pipeline *self = &shared;
    self->options = *options;
    self->outcome.counts.started = omp_get_wtime();
    sem_init(&self->ended, 0, 0);
    const struct sigaction catching = {.sa_handler = catch_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &catching, NULL), sigaction(SIGTERM, &catching, NULL);
    signal(SIGPIPE, SIG_IGN); // a closed pipe then fails like any other write

    failure why = {0};
    if ((options->target->admit && !admit_listed(self, &why)) ||
        !results_will_fit(options->target, options->sources, &why) || !start(self, &why))
        pipeline_stop(self, &why);
    for (;;) {
        struct timespec until;
        clock_gettime(CLOCK_MONOTONIC, &until);
        until.tv_sec += (until.tv_nsec + TICK_NS) / 1000000000;
        until.tv_nsec = (until.tv_nsec + TICK_NS) % 1000000000;
        pthread_mutex_lock(&self->lock);
        const bool over = is_over(self);
        *outcome = self->outcome;
        pthread_mutex_unlock(&self->lock);
        if (over) break;
        if (sem_clockwait(&self->ended, CLOCK_MONOTONIC, &until) && options->show_progress)
            progress_show(&outcome->counts);
    }
    show_status("");
    // Closing a destination may copy a whole matrix, and is safe to kill.
    if (!outcome->stopped) signal(SIGINT, SIG_DFL), signal(SIGTERM, SIG_DFL);
}
