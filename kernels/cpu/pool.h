// The threads that share each step. They are the back end's own, so they do not meet a host program's OpenMP.
#pragma once
#include "base/failure.h"

typedef struct pool pool;

// The caller of pool_run is one of the threads.
pool *pool_open(int threads, failure *why);
void pool_close(pool *self);

// Calls `task` once for each index below `count`, and returns when all have ended. A thread takes neighbouring indices
// in turn for as long as it can. One caller at a time.
void pool_run(pool *self, int count, void (*task)(const void *context, int index, int thread), const void *context);
