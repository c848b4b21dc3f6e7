#include "encoder/store/committer.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/threads.h"

#include <omp.h>
#include <time.h>

// A flush costs about the same for one small file as for thousands, so groups come no more often than this
static const double GATHER_SECONDS = 0.2;
enum {
    // unless they have this much. Then the disk keeps pace, and little is left to wait for at the end.
    FULL_GROUP_BYTES = 32 << 20,
    // More is a backlog. It is flushed a part at a time, since a flush cannot be cut short when the run ends.
    BACKLOG_BYTES = 64 << 20,
    // But after this long it is flushed whole, to bound the work that a kill costs.
    BACKLOG_SECONDS = 30,
    MAX_WAITING = 1 << 15, // each takes about half a kilobyte
};

struct committer {
    store *target;
    commit_function *commit;
    pthread_t thread;
    pthread_mutex_t lock; // of what follows
    pthread_cond_t has_work, has_room;
    result **waiting; // a growing array
    size_t waiting_bytes;
    struct timespec next_turn;
    double backlog_since; // or 0
    bool finishing, failed;
    failure why;
};

static bool is_urgent(const committer *self) {
    const bool is_full = self->waiting_bytes >= FULL_GROUP_BYTES && arrlen(self->waiting) > 1;
    return self->finishing || self->target->options.is_live || is_full || arrlen(self->waiting) >= MAX_WAITING / 2;
}

static group_kind kind_of_next_group(committer *self) {
    if (self->waiting_bytes <= BACKLOG_BYTES) return GROUP_ALONE;
    if (self->finishing) return GROUP_LEFTOVER;
    if (!self->backlog_since) self->backlog_since = omp_get_wtime();
    const bool is_overdue = omp_get_wtime() - self->backlog_since > BACKLOG_SECONDS;
    return is_overdue || arrlen(self->waiting) >= MAX_WAITING / 2 ? GROUP_ALONE : GROUP_FOREMOST;
}

static result **take_foremost(committer *self) {
    result **group = NULL;
    size_t bytes = 0;
    while (bytes < BACKLOG_BYTES) {
        result *item = self->waiting[arrlen(group)];
        arrput(group, item);
        bytes += item->out.bytes;
    }
    arrdeln(self->waiting, 0, arrlenu(group));
    self->waiting_bytes -= bytes;
    if (arrlen(self->waiting) == 0) {
        arrfree(self->waiting);
        self->backlog_since = 0;
    }
    return group;
}

static result **take_all(committer *self) {
    result **group = self->waiting;
    self->waiting = NULL;
    self->waiting_bytes = 0;
    self->backlog_since = 0;
    return group;
}

// Returns NULL when there will be no more.
static result **take_group(committer *self, group_kind *kind) {
    pthread_mutex_lock(&self->lock);
    while (!self->waiting && !self->finishing) pthread_cond_wait(&self->has_work, &self->lock);
    while (!is_urgent(self) && !pthread_cond_clockwait(&self->has_work, &self->lock, CLOCK_MONOTONIC, &self->next_turn))
        continue;
    *kind = kind_of_next_group(self);
    result **group = *kind == GROUP_FOREMOST ? take_foremost(self) : take_all(self);
    self->next_turn = time_after(GATHER_SECONDS);
    pthread_cond_broadcast(&self->has_room);
    pthread_mutex_unlock(&self->lock);
    return group;
}

static void *run(void *argument) {
    committer *self = argument;
    const store_listener *listener = &self->target->options.listener;
    group_kind kind;
    for (result **group; (group = take_group(self, &kind)); arrfree(group)) {
        if (!self->failed && !self->commit(self->target, group, arrlenu(group), kind, &self->why)) {
            self->failed = true;
            listener->broke(listener->context, &self->why);
        }
        for (long i = 0; i < arrlen(group); i++) {
            if (self->failed)
                result_free(group[i]);
            else
                store_settle(self->target, group[i]);
        }
    }
    return NULL;
}

committer *committer_start(store *target, commit_function *commit, failure *why) {
    committer *self = allocate(sizeof *self);
    *self = (committer){.target = target,
                        .commit = commit,
                        .lock = PTHREAD_MUTEX_INITIALIZER,
                        .has_work = PTHREAD_COND_INITIALIZER,
                        .has_room = PTHREAD_COND_INITIALIZER};
    if (thread_start(&self->thread, run, self, why)) return self;
    free(self);
    return NULL;
}

void committer_add(committer *self, result *item) {
    pthread_mutex_lock(&self->lock);
    while (arrlen(self->waiting) >= MAX_WAITING) pthread_cond_wait(&self->has_room, &self->lock);
    arrput(self->waiting, item);
    self->waiting_bytes += item->out.bytes;
    // A backlog in itself, such as a clip. If it is the run's last result, its flush had better not have begun.
    if (item->out.bytes > BACKLOG_BYTES) self->next_turn = time_after(GATHER_SECONDS);
    if (arrlen(self->waiting) == 1 || is_urgent(self)) pthread_cond_signal(&self->has_work);
    pthread_mutex_unlock(&self->lock);
}

bool committer_finish(committer *self, failure *why) {
    if (!self) return true;
    pthread_mutex_lock(&self->lock);
    self->finishing = true;
    pthread_cond_signal(&self->has_work);
    pthread_mutex_unlock(&self->lock);
    pthread_join(self->thread, NULL);
    if (self->failed) *why = self->why;
    return !self->failed;
}
