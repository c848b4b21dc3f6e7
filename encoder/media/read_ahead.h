// Frames or pages that do not depend on each other, decoded a few at a time on all cores and handed out in order.
#pragma once
#include "base/failure.h"

#include <stddef.h>
#include <stdint.h>

enum { MAX_AHEAD = 32 };

// Returns a frame for the caller to free, or NULL. It runs on several threads at once.
typedef uint8_t *frame_loader(void *context, int index, failure *why);

// All zeros may be freed.
typedef struct {
    frame_loader *load;
    void *context;
    int count, together; // frame i waits at i % together
    uint8_t *frames[MAX_AHEAD];
    failure failures[MAX_AHEAD];
} read_ahead;

// `frame_bytes` is the most that loading one takes. Returns the most that all take.
size_t read_ahead_prepare(read_ahead *self, frame_loader *load, void *context, int count, size_t frame_bytes);
// `index` counts up from 0.
uint8_t *read_ahead_take(read_ahead *self, int index, failure *why);
void read_ahead_free(read_ahead *self);
