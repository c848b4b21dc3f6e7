// The CPU back end's threads.
#include "kernels/cpu/pool.h"
#include "tests/check.h"

#include <glob.h>
#include <stdatomic.h>
#include <unistd.h>

enum { THREADS = 5, MOST_TASKS = 40 };

typedef struct {
    int calls[MOST_TASKS];
    atomic_int inside[THREADS], clashes, arrived;
} tally;

static void count_call(const void *context, int index, int thread) {
    tally *self = (tally *)context;
    self->clashes += ++self->inside[thread] > 1;
    self->calls[index]++;
    self->inside[thread]--;
}

TEST(each_task_runs_once) {
    failure why;
    pool *workers = pool_open(THREADS, &why);
    CHECK(workers, "%s", why.text);
    int wrong = 0;
    for (int step = 0; step < 5000; step++) {
        tally counted = {0};
        const int count = (int)(random_bits() % (MOST_TASKS + 1));
        pool_run(workers, count, count_call, &counted);
        for (int i = 0; i < MOST_TASKS; i++) wrong += counted.calls[i] != (i < count);
        wrong += counted.clashes;
    }
    pool_close(workers);
    CHECK(wrong == 0, "%d tasks were lost, repeated or given a busy thread's number", wrong);
}

// Gives up after 20 seconds.
static void meet_the_others(const void *context, int index, int thread) {
    (void)thread;
    tally *self = (tally *)context;
    self->arrived++;
    for (int i = 0; i < 20000 && self->arrived < THREADS; i++) usleep(1000);
    self->calls[index] = self->arrived;
}

static size_t running_threads(void) {
    glob_t found = {0};
    glob("/proc/self/task/*", 0, NULL, &found);
    const size_t count = found.gl_pathc;
    globfree(&found);
    return count;
}

TEST(threads_wake_for_a_step_and_end_with_the_pool) {
    const size_t before = running_threads();
    failure why;
    pool *workers = pool_open(THREADS, &why);
    CHECK(workers, "%s", why.text);
    usleep(50000); // they stop polling
    tally counted = {0};
    pool_run(workers, THREADS, meet_the_others, &counted);
    pool_close(workers);
    for (int i = 0; i < THREADS; i++) CHECK(counted.calls[i] == THREADS, "only %d ran at once", counted.calls[i]);
    for (int i = 0; i < 5000 && running_threads() > before; i++) usleep(1000); // /proc lags behind a join
    CHECK(running_threads() <= before, "threads are left");
}
