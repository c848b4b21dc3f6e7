#include "base/threads.h"

#include <fnmatch.h>
#include <limits.h>
#include <omp.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

// The number at this place on the file's first line. It is 0 for a word such as "max", or if there is no file.
static long read_field(const char *folder, const char *name, int place) {
    char path[PATH_MAX];
    FILE *file = snprintf(path, sizeof path, "%s/%s", folder, name) < PATH_MAX ? fopen(path, "re") : NULL;
    if (!file) return 0;
    char line[64] = "";
    char *next = fgets(line, sizeof line, file);
    fclose(file);
    long number = 0;
    for (int i = 0; next && i <= place; i++) number = strtol(next, &next, 10);
    return number;
}

static int quota_of_group(const char *folder, bool version_2) {
    const long quota = read_field(folder, version_2 ? "cpu.max" : "cpu.cfs_quota_us", 0);
    if (quota <= 0) return INT_MAX;
    const long period = version_2 ? read_field(folder, "cpu.max", 1) : read_field(folder, "cpu.cfs_period_us", 0);
    return period > 0 ? (int)MIN((quota - 1) / period + 1, INT_MAX) : INT_MAX;
}

// In a container the group's own folder may be the mount itself, which is then found as a parent.
static int least_quota(const char *mounts, const char *group, bool version_2) {
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s/", mounts, version_2 ? "" : "/cpu", group) >= PATH_MAX) return INT_MAX;
    int least = INT_MAX;
    for (char *slash; (slash = strrchr(folder + strlen(mounts), '/'));) {
        *slash = '\0';
        const int quota = quota_of_group(folder, version_2);
        least = MIN(least, quota);
    }
    return least;
}

int cpu_quota(const char *membership, const char *mounts) {
    FILE *file = fopen(membership, "re");
    if (!file) return INT_MAX;
    int least = INT_MAX;
    // A line is NUMBER:CONTROLLERS:GROUP, and has no controllers in version 2.
    for (char line[PATH_MAX]; fgets(line, sizeof line, file);) {
        char *rest = line;
        strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        const char *group = strsep(&rest, "\n");
        if (!group || (*controllers && fnmatch("?(*,)cpu?(,*)", controllers, FNM_EXTMATCH))) continue;
        const int quota = least_quota(mounts, group, !*controllers);
        least = MIN(least, quota);
    }
    fclose(file);
    return least;
}

int default_threads(void) {
    const char *chosen = getenv("OMP_NUM_THREADS");
    const long count = chosen ? strtol(chosen, NULL, 10) : 0;
    if (count > 0) return (int)MIN(count, INT_MAX);
    const int quota = cpu_quota("/proc/self/cgroup", "/sys/fs/cgroup");
    return MIN(omp_get_num_procs(), quota);
}

typedef struct {
    void *(*run)(void *);
    void *argument;
    int team_size;
} start_order;

static void *begin_thread(void *given) {
    const start_order order = *(start_order *)given;
    free(given);
    omp_set_num_threads(order.team_size);
    return order.run(order.argument);
}

bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, failure *why) {
    start_order *order = malloc(sizeof *order);
    if (!order) return fail_out_of_memory(why);
    *order = (start_order){run, argument, omp_get_max_threads()};
    if (pthread_create(thread, NULL, begin_thread, order) == 0) return true;
    free(order);
    return fail(why, "cannot start a thread; raise the limit on processes (ulimit -u) or on memory (ulimit -v)");
}

struct timespec time_after(double seconds) {
    enum { SECOND_NS = 1000000000 };
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const int64_t total = now.tv_nsec + (int64_t)(MIN(seconds, INT_MAX) * SECOND_NS);
    return (struct timespec){now.tv_sec + total / SECOND_NS, total % SECOND_NS};
}
