// What every step runs on: the threads, their scratch memory, and the kernels.
#pragma once
#include "kernels/cpu/isa.h"
#include "kernels/cpu/pool.h"

enum { SCRATCH_LINES = 1 << 15 }; // 2 MB, of which a step touches only what it needs

typedef struct {
    const isa *kernels;
    pool *workers;
    int threads;
    line *scratch; // SCRATCH_LINES for each thread
} team;

typedef void team_task(const void *context, int index, line *scratch);

// Calls `task` once for each index below `count`, on any thread.
void team_run(const team *cores, int count, team_task *task, const void *context);
// The same, for tasks that call `multiply`.
void team_run_products(const team *cores, int count, team_task *task, const void *context);
