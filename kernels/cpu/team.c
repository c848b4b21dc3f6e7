#include "kernels/cpu/team.h"

typedef struct {
    const team *cores;
    team_task *task;
    const void *context;
    bool claims_registers;
} step;

static void run_task(const void *context, int index, int thread) {
    const step *self = context;
    if (self->claims_registers) self->cores->kernels->claim_registers();
    self->task(self->context, index, self->cores->scratch + (size_t)thread * SCRATCH_LINES);
    if (self->claims_registers) self->cores->kernels->release_registers();
}

void team_run(const team *cores, int count, team_task *task, const void *context) {
    pool_run(cores->workers, count, run_task, &(step){cores, task, context, false});
}

void team_run_products(const team *cores, int count, team_task *task, const void *context) {
    pool_run(cores->workers, count, run_task, &(step){cores, task, context, cores->kernels->claim_registers != NULL});
}
