// Work stealing. Each thread is dealt a range of tasks, and then takes from the far ends of the others' ranges. A step
// waits for its tasks and not for its threads, so a thread that is asleep or has lost its core holds nothing up.
#include "kernels/cpu/pool.h"

#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>

// Steps follow each other in microseconds, and waking a thread takes dozens, so it polls for this long first.
static const double POLL_SECONDS = 1e-3;
enum { POLLS_A_YIELD = 256, STACK_BYTES = 1 << 20 };

typedef struct {
    alignas(8) int next;
    int end;
} task_range;

typedef struct {
    _Atomic task_range tasks;
    pool *owner;
    pthread_t thread;
    char apart[104]; // so that no two ranges share a cache line
} worker;

struct pool {
    void (*task)(const void *context, int index, int thread);
    const void *context;
    atomic_int unfinished;
    atomic_uint begun, ended; // counts of steps
    atomic_bool closing;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int threads, started;
    worker workers[];
};

static void spare_the_core(void) {
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
}

static void await_change(pool *self, const atomic_uint *counter, unsigned seen) {
    for (const double end = omp_get_wtime() + POLL_SECONDS; omp_get_wtime() < end; sched_yield())
        for (int i = 0; i < POLLS_A_YIELD; i++) {
            if (*counter != seen) return;
            spare_the_core();
        }
    pthread_mutex_lock(&self->lock);
    while (*counter == seen) pthread_cond_wait(&self->changed, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

static void announce(pool *self, atomic_uint *counter) {
    pthread_mutex_lock(&self->lock);
    ++*counter;
    pthread_mutex_unlock(&self->lock);
    pthread_cond_broadcast(&self->changed);
}

// Returns -1 if the range is empty.
static int take(worker *from, bool own) {
    for (task_range range = from->tasks; range.next < range.end;) {
        const task_range rest = {range.next + own, range.end - !own};
        if (atomic_compare_exchange_weak(&from->tasks, &range, rest)) return own ? range.next : rest.end;
    }
    return -1;
}

// A step cannot end while one of its tasks is taken, so `task` and `context` are that step's.
static void work(pool *self, int thread) {
    int done = 0;
    for (int i = 0; i < self->threads; i++)
        for (int index; (index = take(&self->workers[(thread + i) % self->threads], i == 0)) >= 0; done++)
            self->task(self->context, index, thread);
    if (done > 0 && atomic_fetch_sub(&self->unfinished, done) == done) announce(self, &self->ended);
}

static void *serve(void *given) {
    pool *self = ((worker *)given)->owner;
    for (unsigned seen = self->begun; !self->closing; seen = self->begun) {
        work(self, (int)((worker *)given - self->workers));
        await_change(self, &self->begun, seen);
    }
    return NULL;
}

// With a small stack and no call of malloc, which would give it an arena of 64 MB, a worker takes few addresses.
static bool start_workers(pool *self) {
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    for (self->started = 1; self->started < self->threads; self->started++) {
        worker *next = &self->workers[self->started];
        next->owner = self;
        if (pthread_create(&next->thread, &small, serve, next) != 0) break;
    }
    pthread_attr_destroy(&small);
    return self->started == self->threads;
}

pool *pool_open(int threads, failure *why) {
    pool *self = calloc(1, sizeof *self + threads * sizeof(worker));
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->changed, NULL);
    self->threads = threads;
    if (start_workers(self)) return self;
    pool_close(self);
    fail(why, "cannot start %d threads; raise the limit on processes (ulimit -u) or on memory (ulimit -v)", threads);
    return NULL;
}

void pool_close(pool *self) {
    self->closing = true;
    announce(self, &self->begun);
    for (int i = 1; i < self->started; i++) pthread_join(self->workers[i].thread, NULL);
    pthread_cond_destroy(&self->changed);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

void pool_run(pool *self, int count, void (*task)(const void *context, int index, int thread), const void *context) {
    if (count == 0) return;
    const unsigned ended = self->ended;
    self->task = task;
    self->context = context;
    self->unfinished = count;
    for (int64_t i = 0; i < self->threads; i++) {
        const task_range share = {(int)(i * count / self->threads), (int)((i + 1) * count / self->threads)};
        atomic_store_explicit(&self->workers[i].tasks, share, memory_order_release);
    }
    announce(self, &self->begun);
    work(self, 0);
    await_change(self, &self->ended, ended);
}
