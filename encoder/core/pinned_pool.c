// First fit within a few large chunks. Each free gap holds its own entry in its chunk's list.
#include "encoder/core/pinned_pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    GRAIN = 256,
    HUGE_PAGE = 2 << 20,
    // A new chunk doubles the pool, up to one full batch of float32.
    LARGEST_STEP = 128 << 20,
    // One long clip must not take up the pool for good.
    LARGEST_LOAN = 512 << 20,
};

typedef struct gap {
    struct gap *next; // at a higher address
    size_t bytes;
} gap;

typedef struct chunk {
    struct chunk *next;
    char *start;
    size_t bytes, lent;
    gap *gaps;
} chunk;

struct pinned_pool {
    const device_memory *memory;
    int device;
    size_t limit;
    bool may_fork;
    pthread_mutex_t lock;
    chunk *chunks; // oldest first, so that the same memory stays in use
    size_t pinned; // with the chunks that are being made
    bool closed;
};

pinned_pool *pinned_pool_open(const device_memory *memory, int device, size_t limit, bool may_fork) {
    pinned_pool *self = malloc(sizeof *self);
    if (self) *self = (pinned_pool){memory, device, limit, may_fork, .lock = PTHREAD_MUTEX_INITIALIZER};
    return self;
}

// Pinning costs by the page, so huge pages make it twice as fast.
static chunk *make_chunk(const pinned_pool *self, size_t bytes) {
    // A fork would copy private pages that are pinned or, before Linux 5.9, part them from those that the card writes.
    const int sharing = self->may_fork ? MAP_SHARED : MAP_PRIVATE;
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    madvise(start, bytes, MADV_HUGEPAGE);
    for (size_t at = 0; at < bytes; at += 4096) start[at] = 0; // fault them in before the driver takes its lock
    chunk *made = malloc(sizeof *made);
    if (!made || !self->memory->pin(self->device, start, bytes)) {
        free(made);
        munmap(start, bytes);
        return NULL;
    }
    *made = (chunk){.start = start, .bytes = bytes, .gaps = (gap *)start};
    *made->gaps = (gap){NULL, bytes};
    return made;
}

// Call it with the lock, which it lets go.
static void free_what_is_unused(pinned_pool *self) {
    for (chunk **link = &self->chunks, *next; (next = *link);) {
        if (next->lent) {
            link = &next->next;
            continue;
        }
        *link = next->next;
        self->memory->unpin(self->device, next->start);
        munmap(next->start, next->bytes);
        free(next);
    }
    const bool is_empty = !self->chunks;
    pthread_mutex_unlock(&self->lock);
    if (is_empty) free(self);
}

void pinned_pool_close(pinned_pool *self) {
    if (!self) return;
    pthread_mutex_lock(&self->lock);
    self->closed = true;
    free_what_is_unused(self);
}

static void *take_from(chunk *source, size_t bytes) {
    gap **link = &source->gaps;
    while (*link && (*link)->bytes < bytes) link = &(*link)->next;
    gap *found = *link;
    if (!found) return NULL;
    source->lent += bytes;
    found->bytes -= bytes;
    if (found->bytes == 0) *link = found->next;
    return (char *)found + found->bytes;
}

// Call it with the lock, which it lets go meanwhile.
static void *take_from_new_chunk(pinned_pool *self, size_t bytes) {
    const size_t size = roundup(MAX(bytes, MIN(self->pinned, LARGEST_STEP)), HUGE_PAGE);
    if (self->pinned + size > self->limit) return NULL;
    self->pinned += size;
    pthread_mutex_unlock(&self->lock);
    chunk *made = make_chunk(self, size);
    pthread_mutex_lock(&self->lock);
    if (!made) {
        self->pinned -= size;
        return NULL;
    }
    chunk **last = &self->chunks;
    while (*last) last = &(*last)->next;
    *last = made;
    return take_from(made, bytes);
}

void *pinned_pool_take(pinned_pool *self, size_t bytes) {
    if (bytes > LARGEST_LOAN) return NULL;
    bytes = roundup(bytes, GRAIN);
    void *start = NULL;
    pthread_mutex_lock(&self->lock);
    for (chunk *next = self->chunks; next && !start; next = next->next) start = take_from(next, bytes);
    if (!start) start = take_from_new_chunk(self, bytes);
    pthread_mutex_unlock(&self->lock);
    return start;
}

static void join_to_next(gap *first) {
    if ((char *)first + first->bytes != (char *)first->next) return;
    first->bytes += first->next->bytes;
    first->next = first->next->next;
}

void pinned_pool_give_back(pinned_pool *self, void *start, size_t bytes) {
    pthread_mutex_lock(&self->lock);
    chunk *owner = self->chunks;
    while ((uintptr_t)start - (uintptr_t)owner->start >= owner->bytes) owner = owner->next;
    gap *freed = start, *before = NULL, **link = &owner->gaps;
    for (; *link && *link < freed; link = &before->next) before = *link;
    *freed = (gap){*link, roundup(bytes, GRAIN)};
    *link = freed;
    owner->lent -= freed->bytes;
    join_to_next(freed);
    if (before) join_to_next(before);
    if (self->closed)
        free_what_is_unused(self);
    else
        pthread_mutex_unlock(&self->lock);
}
