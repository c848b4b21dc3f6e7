// A glmvis_result, with the memory that it owns.
#pragma once
#include "encoder/core/pinned_pool.h"
#include "encoder/glmvis.h"

#include <sys/queue.h>
#include <sys/types.h>

// Where values may be put. All zeros is plain host memory.
typedef struct {
    const device_memory *memory;
    int device;
    pinned_pool *pool;
} value_store;

typedef struct outcome {
    glmvis_result result; // first, so that the caller's pointer is this one's
    TAILQ_ENTRY(outcome) link;
    int parts_left, tokens; // still to be encoded; of its first part
    size_t charged_bytes;   // against the scheduler's budget, until it is collected
    size_t value_bytes;     // as allocated
    value_store held_in;    // `pool` is NULL unless the values are on loan from it
    pid_t process;
    bool uses_levels, uses_dpi; // as in media_plan
    char damage[192];
} outcome;

// Copies `described` with its times or pages, and has no values yet. Returns NULL if out of memory.
outcome *outcome_create(const glmvis_result *described);
void outcome_free(outcome *self);

size_t outcome_bytes(const outcome *self);
bool outcome_allocate(outcome *self, const value_store *store, bool on_device, failure *why);

// These work on values on the host.
// Replaces float32 rows, the means of a clip's pairs, by their own mean in this form. Returns whether it is finite.
bool outcome_average(outcome *self, output_form form);
bool outcome_move_to_device(outcome *self, const value_store *store, failure *why);
