// How many threads to use, and starting one.
#pragma once
#include "base/failure.h"

#include <pthread.h>

// The processors' worth of time that the cgroups in `membership`, a file like /proc/self/cgroup, and their parents
// allow, rounded up; INT_MAX if they set no quota. `mounts` is the folder that they are mounted in.
int cpu_quota(const char *membership, const char *mounts);

// OMP_NUM_THREADS, or else the processors that this process may use, up to its quota.
int default_threads(void);

// The new thread inherits the caller's number of OpenMP threads, which pthread_create alone would not give it.
bool thread_start(pthread_t *thread, void *(*run)(void *), void *argument, failure *why);

// A deadline on CLOCK_MONOTONIC.
struct timespec time_after(double seconds);
