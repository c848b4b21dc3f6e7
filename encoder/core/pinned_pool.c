// First fit within a few large chunks. Each free gap holds its own entry in its chunk's list.
//
// In another program's process, a loan must behave as ordinary memory does. CUDA would let an asynchronous copy from
// pinned memory return before it has read it, and so read a later result. Each chunk is therefore mapped a second time,
// at addresses that CUDA does not know. That takes shared pages, so a forked child is given a copy of its own.
#include "encoder/core/pinned_pool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/queue.h>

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
    char *view;      // the second mapping, or `start` if there is none
    char *for_child; // during a fork
    size_t bytes, lent;
    gap *gaps;
} chunk;

struct pinned_pool {
    const device_memory *memory;
    int device;
    size_t limit;
    bool is_guest;
    LIST_ENTRY(pinned_pool) link;
    pthread_mutex_t lock;
    chunk *chunks; // oldest first, so that the same memory stays in use
    size_t pinned; // with the chunks that are being made
    bool closed;
};

static LIST_HEAD(, pinned_pool) guests;
static pthread_mutex_t guests_lock = PTHREAD_MUTEX_INITIALIZER; // taken before any pool's

static char *map_pages(size_t bytes, int sharing) {
    char *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED) return NULL;
    madvise(start, bytes, MADV_HUGEPAGE); // pinning costs by the page, so this makes it twice as fast
    return start;
}

static char *copy_loans(const chunk *source) {
    char *copy = map_pages(source->bytes, MAP_PRIVATE);
    size_t from = 0;
    for (const gap *next = source->gaps; copy; next = next->next) {
        const size_t to = next ? (size_t)((const char *)next - source->start) : source->bytes;
        memcpy(copy + from, source->start + from, to - from);
        if (!next) break;
        from = to + next->bytes;
    }
    return copy;
}

static void before_fork(void) {
    pthread_mutex_lock(&guests_lock);
    for (pinned_pool *pool = LIST_FIRST(&guests); pool; pool = LIST_NEXT(pool, link)) {
        pthread_mutex_lock(&pool->lock);
        for (chunk *next = pool->chunks; next; next = next->next) next->for_child = copy_loans(next);
    }
}

static void after_fork_in_parent(void) {
    for (pinned_pool *pool = LIST_FIRST(&guests); pool; pool = LIST_NEXT(pool, link)) {
        for (chunk *next = pool->chunks; next; next = next->next)
            if (next->for_child) munmap(next->for_child, next->bytes);
        pthread_mutex_unlock(&pool->lock);
    }
    pthread_mutex_unlock(&guests_lock);
}

static void after_fork_in_child(void) {
    for (pinned_pool *pool = LIST_FIRST(&guests); pool; pool = LIST_NEXT(pool, link))
        for (chunk *next = pool->chunks; next; next = next->next)
            if (next->for_child)
                mremap(next->for_child, next->bytes, next->bytes, MREMAP_MAYMOVE | MREMAP_FIXED, next->view);
            else
                mprotect(next->view, next->bytes, PROT_NONE); // better a fault than the parent's later results
    LIST_INIT(&guests);
    pthread_mutex_unlock(&guests_lock);
}

static void watch_forks(void) { pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child); }

pinned_pool *pinned_pool_open(const device_memory *memory, int device, size_t limit, bool is_guest) {
    pinned_pool *self = malloc(sizeof *self);
    if (self) *self = (pinned_pool){memory, device, limit, is_guest, .lock = PTHREAD_MUTEX_INITIALIZER};
    if (!self || !is_guest) return self;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    pthread_mutex_lock(&guests_lock);
    LIST_INSERT_HEAD(&guests, self, link);
    pthread_mutex_unlock(&guests_lock);
    return self;
}

static void free_pool(pinned_pool *self) {
    pthread_mutex_lock(&guests_lock);
    if (self->is_guest) LIST_REMOVE(self, link);
    pthread_mutex_unlock(&guests_lock);
    free(self);
}

static void touch_pages(volatile char *start, size_t bytes) {
    for (size_t at = 0; at < bytes; at += 4096) start[at] = 0;
}

static bool map_chunk(chunk *self, bool twice) {
    self->start = map_pages(self->bytes, twice ? MAP_SHARED : MAP_PRIVATE);
    if (!self->start) return false;
    touch_pages(self->start, self->bytes); // before the driver takes its lock
    char *view = twice ? mremap(self->start, 0, self->bytes, MREMAP_MAYMOVE) : self->start;
    if (view == MAP_FAILED) return false;
    self->view = view;
    if (twice) touch_pages(view, self->bytes); // so that no caller waits for that
    return true;
}

static void free_chunk(chunk *self) {
    if (self->view && self->view != self->start) munmap(self->view, self->bytes);
    if (self->start) munmap(self->start, self->bytes);
    free(self);
}

static chunk *make_chunk(const pinned_pool *self, size_t bytes) {
    chunk *made = malloc(sizeof *made);
    if (!made) return NULL;
    *made = (chunk){.bytes = bytes};
    if (!map_chunk(made, self->is_guest) || !self->memory->pin(self->device, made->start, bytes)) {
        free_chunk(made);
        return NULL;
    }
    made->gaps = (gap *)made->start;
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
        free_chunk(next);
    }
    const bool is_empty = !self->chunks;
    pthread_mutex_unlock(&self->lock);
    if (is_empty) free_pool(self);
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

// Takes an address in either mapping. Call it with the lock.
static chunk *find_loan(const pinned_pool *self, const void *start, size_t *offset) {
    for (chunk *next = self->chunks;; next = next->next) {
        *offset = MIN((uintptr_t)start - (uintptr_t)next->start, (uintptr_t)start - (uintptr_t)next->view);
        if (*offset < next->bytes) return next;
    }
}

void *pinned_pool_view(pinned_pool *self, void *start) {
    size_t offset;
    pthread_mutex_lock(&self->lock);
    char *view = find_loan(self, start, &offset)->view;
    pthread_mutex_unlock(&self->lock);
    return view + offset;
}

void pinned_pool_give_back(pinned_pool *self, void *start, size_t bytes) {
    size_t offset;
    pthread_mutex_lock(&self->lock);
    chunk *owner = find_loan(self, start, &offset);
    gap *freed = (gap *)(owner->start + offset), *before = NULL, **link = &owner->gaps;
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
