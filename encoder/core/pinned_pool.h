// Pinned host memory that is lent to results. A card fills it at the bus's full speed, but pinning is slow, so it is
// kept and reused. Any thread may call these.
#pragma once
#include "kernels/kernels.h"

typedef struct pinned_pool pinned_pool;

// It never pins more than `limit` bytes. With `is_guest`, it pins more slowly, and its loans have a view.
// Returns NULL if out of memory.
pinned_pool *pinned_pool_open(const device_memory *memory, int device, size_t limit, bool is_guest);
// What is still lent stays valid, and the pool goes with the last of it.
void pinned_pool_close(pinned_pool *self);

// Returns NULL if the pool cannot spare that much.
void *pinned_pool_take(pinned_pool *self, size_t bytes);
// The same bytes, for a host program: there they act as ordinary memory in an asynchronous copy, and across a fork.
void *pinned_pool_view(pinned_pool *self, void *start);
// Takes the loan or its view.
void pinned_pool_give_back(pinned_pool *self, void *start, size_t bytes);
