#include "encoder/commands/serve/sglang_ranks.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/threads.h"

#include <omp.h>
#include <sys/queue.h>

struct meeting {
    LIST_ENTRY(meeting) link;
    char *id;
    bool has_part;   // a thread is serving its /encode
    double deadline; // unless it has
    pthread_cond_t rank_came;
    ip_endpoint *ranks; // an stb_ds array
    int rank_count;     // 0 until the first one tells
    int given_ranks;
    span failed_pickle;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, meeting) meetings;
static int meeting_count;

static span copy_span(span bytes) { return (span){memcpy(allocate(bytes.size), bytes.data, bytes.size), bytes.size}; }

static void forget(meeting *self) {
    LIST_REMOVE(self, link);
    meeting_count--;
    pthread_cond_destroy(&self->rank_came);
    arrfree(self->ranks);
    free((void *)self->failed_pickle.data);
    free(self->id);
    free(self);
}

static meeting *find(const char *id) {
    meeting *each = LIST_FIRST(&meetings);
    while (each && strcmp(each->id, id) != 0) each = LIST_NEXT(each, link);
    return each;
}

static meeting *begin(exchange *asked, const char *id) {
    if (meeting_count == MAX_MEETINGS) {
        (void)refuse(asked, HTTP_UNAVAILABLE, "%d requests wait for their images or ranks; try again", MAX_MEETINGS);
        return NULL;
    }
    meeting *self = allocate(sizeof *self);
    self->id = copy_text(id);
    self->deadline = omp_get_wtime() + asked->server->limits.seconds;
    pthread_cond_init(&self->rank_came, NULL);
    LIST_INSERT_HEAD(&meetings, self, link);
    meeting_count++;
    return self;
}

static bool has_all_ranks(const meeting *self) { return self->rank_count && arrlen(self->ranks) == self->rank_count; }

static bool add_rank(meeting *self, exchange *asked, ip_endpoint rank, int rank_count) {
    if (self->rank_count && self->rank_count != rank_count)
        return refuse(asked, HTTP_BAD_REQUEST, "receive_count is %d, but another rank gave %d", rank_count,
                      self->rank_count);
    for (long i = 0; i < arrlen(self->ranks); i++)
        if (endpoint_equal(self->ranks[i], rank)) return true;
    if (has_all_ranks(self)) return refuse(asked, HTTP_BAD_REQUEST, "all %d ranks have registered already", rank_count);
    self->rank_count = rank_count;
    arrput(self->ranks, rank);
    pthread_cond_signal(&self->rank_came);
    return true;
}

bool ranks_register(exchange *asked, const char *id, ip_endpoint rank, int rank_count, span *failed_pickle) {
    pthread_mutex_lock(&lock);
    meeting *self = find(id);
    if (!self) self = begin(asked, id);
    const bool added = self && add_rank(self, asked, rank, rank_count);
    if (added && self->failed_pickle.size) {
        *failed_pickle = copy_span(self->failed_pickle);
        if (has_all_ranks(self)) forget(self);
    }
    pthread_mutex_unlock(&lock);
    return added;
}

meeting *ranks_join(exchange *asked, const char *id) {
    pthread_mutex_lock(&lock);
    meeting *self = find(id);
    if (self && self->has_part) {
        (void)refuse(asked, HTTP_BAD_REQUEST, "a request with this req_id is under way");
        self = NULL;
    } else if (!self || self->failed_pickle.size) {
        if (self) forget(self); // this is another try
        self = begin(asked, id);
    }
    if (self) self->has_part = true;
    pthread_mutex_unlock(&lock);
    return self;
}

rank_step ranks_next(meeting *self, ip_endpoint *rank, double seconds) {
    const struct timespec until = time_after(seconds);
    pthread_mutex_lock(&lock);
    if (self->given_ranks == arrlen(self->ranks) && !has_all_ranks(self))
        pthread_cond_clockwait(&self->rank_came, &lock, CLOCK_MONOTONIC, &until);
    const bool is_found = self->given_ranks < arrlen(self->ranks);
    if (is_found) *rank = self->ranks[self->given_ranks++];
    const rank_step step = is_found ? RANK_FOUND : has_all_ranks(self) ? RANKS_SERVED : RANK_AWAITED;
    pthread_mutex_unlock(&lock);
    return step;
}

ip_endpoint *ranks_leave(meeting *self, span failed_pickle, double kept_seconds) {
    ip_endpoint *untold = NULL;
    pthread_mutex_lock(&lock);
    for (long i = self->given_ranks; i < arrlen(self->ranks); i++) arrput(untold, self->ranks[i]);
    if (failed_pickle.size && !has_all_ranks(self)) {
        self->has_part = false;
        self->deadline = omp_get_wtime() + kept_seconds;
        self->failed_pickle = copy_span(failed_pickle);
    } else {
        forget(self);
    }
    pthread_mutex_unlock(&lock);
    return untold;
}

void ranks_drop_overdue(void) {
    const double now = omp_get_wtime();
    pthread_mutex_lock(&lock);
    for (meeting *each = LIST_FIRST(&meetings), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (!each->has_part && each->deadline < now) forget(each);
    }
    pthread_mutex_unlock(&lock);
}
