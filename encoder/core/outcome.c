#include "encoder/core/outcome.h"

#include <assert.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static_assert((int)GLMVIS_F32 == TYPE_F32 && (int)GLMVIS_F16 == TYPE_F16 && (int)GLMVIS_BF16 == TYPE_BF16,
              "a dtype is a value_type");

outcome *outcome_create(const glmvis_result *described) {
    const size_t time_bytes = described->times ? described->grid_thw[0] * sizeof *described->times : 0;
    const size_t page_bytes = described->page_count * sizeof *described->pages;
    outcome *self = malloc(sizeof *self + time_bytes + page_bytes);
    if (!self) return NULL;
    *self = (outcome){.result = *described, .process = getpid()};
    self->result.device = -1;
    if (time_bytes) self->result.times = memcpy(self + 1, described->times, time_bytes);
    if (page_bytes) self->result.pages = memcpy(self + 1, described->pages, page_bytes);
    return self;
}

size_t outcome_bytes(const outcome *self) {
    return values_bytes((value_type)self->result.dtype, self->result.rows * self->result.columns);
}

static void free_values(const outcome *self) {
    const value_store *store = &self->held_in;
    if (store->memory && self->process != getpid()) return; // a forked child cannot reach the card
    if (store->pool)
        pinned_pool_give_back(store->pool, self->result.values, self->value_bytes);
    else if (store->memory)
        store->memory->free_on_device(store->device, self->result.values, self->result.stream);
    else
        free(self->result.values);
}

void outcome_free(outcome *self) {
    if (!self) return;
    free_values(self);
    free(self);
}

bool outcome_allocate(outcome *self, const value_store *store, bool on_device, failure *why) {
    glmvis_result *result = &self->result;
    self->value_bytes = outcome_bytes(self);
    if (on_device && store->memory) {
        result->values = store->memory->allocate_on_device(store->device, self->value_bytes, why);
        if (!result->values) return false;
        result->device = store->device;
        self->held_in = (value_store){store->memory, store->device, NULL};
        return true;
    }
    result->values = store->pool ? pinned_pool_take(store->pool, self->value_bytes) : NULL;
    if (result->values)
        self->held_in = *store;
    else
        result->values = malloc(self->value_bytes);
    return result->values ||
           fail_as(why, FAILURE_MEMORY, "out of memory for a result of %zu MB; lower the option max_tokens",
                   self->value_bytes >> 20);
}

// All of a clip's pairs have the same number of tokens, so the mean of their means is the clip's.
bool outcome_average(outcome *self, output_form form) {
    glmvis_result *result = &self->result;
    const size_t columns = result->columns;
    float *means = result->values;
    double sums[OUT_WIDTH] = {0}, squares = 0;
    for (size_t row = 0; row < result->rows; row++)
        for (size_t i = 0; i < columns; i++) sums[i] += means[row * columns + i];
    for (size_t i = 0; i < columns; i++) squares += sums[i] * sums[i];
    const double divisor = form.normalize && squares > 0 ? sqrt(squares) : (double)result->rows;

    float mean[OUT_WIDTH] = {0};
    for (size_t i = 0; i < columns; i++) mean[i] = (float)(sums[i] / divisor);
    values_narrow(result->values, form.type, mean, columns);
    result->rows = 1;
    result->total_rows = 1;
    result->dtype = (glmvis_dtype)form.type;

    values_widen(mean, result->values, form.type, columns);
    for (size_t i = 0; i < columns; i++)
        if (!isfinite(mean[i])) return false;
    return true;
}

bool outcome_move_to_device(outcome *self, const value_store *store, failure *why) {
    if (!store->memory) return true;
    const outcome on_host = *self;
    if (!outcome_allocate(self, store, true, why)) {
        *self = on_host;
        return false;
    }
    const bool copied = store->memory->copy_to_device(store->device, self->result.values, on_host.result.values,
                                                      self->value_bytes, why);
    free_values(&on_host);
    return copied;
}
