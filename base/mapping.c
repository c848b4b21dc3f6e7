#include "base/mapping.h"

#include "base/files.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

// The signal handler cannot take a lock, so these are reused and never freed.
typedef struct watched_range {
    _Atomic(const uint8_t *) start, end;
    atomic_bool taken, faulted;
    struct watched_range *next;
} watched_range;

static _Atomic(watched_range *) ranges;
static uintptr_t page_bytes;

static watched_range *take_range(void) {
    for (watched_range *range = ranges; range; range = range->next)
        if (!atomic_exchange(&range->taken, true)) return range;
    watched_range *added = calloc(1, sizeof *added);
    if (!added) return NULL;
    added->taken = true;
    added->next = ranges;
    while (!atomic_compare_exchange_weak(&ranges, &added->next, added)) continue;
    return added;
}

static void replace_with_zeros(int number, siginfo_t *fault, void *context) {
    (void)context;
    uint8_t *page = (uint8_t *)fault->si_addr - (uintptr_t)fault->si_addr % page_bytes;
    for (watched_range *range = ranges; range && fault->si_code == BUS_ADRERR; range = range->next) {
        const uint8_t *start = range->start, *end = range->end;
        if (page < start || page >= end || start != range->start) continue;
        range->faulted = true;
        if (mmap(page, end - page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) return;
    }
    signal(number, SIG_DFL);
    raise(number);
}

void mapping_catch_faults(void) {
    page_bytes = sysconf(_SC_PAGESIZE);
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = replace_with_zeros, .sa_flags = SA_SIGINFO}, NULL);
}

static bool map_descriptor(mapping *self, int descriptor, failure *why) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return fail(why, "%m");
    if (!S_ISREG(status.st_mode)) return fail(why, "not a regular file");
    watched_range *range = take_range();
    if (!range) return fail_out_of_memory(why);
    const void *bytes = status.st_size ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (bytes == MAP_FAILED) {
        range->taken = false;
        return fail(why, "cannot be mapped into memory: %m");
    }
    *self = (mapping){bytes, status.st_size, range, descriptor, status};
    self->range->faulted = false;
    self->range->start = self->bytes;
    self->range->end = self->bytes + self->size;
    return true;
}

bool mapping_open(mapping *self, const char *path, failure *why) {
    *self = (mapping){0};
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail(why, "%m");
    const bool mapped = map_descriptor(self, descriptor, why);
    if (!mapped) close(descriptor);
    return mapped;
}

void mapping_close(mapping *self) {
    if (!self->range) return;
    self->range->end = NULL;
    self->range->taken = false;
    if (self->size) munmap((void *)self->bytes, self->size);
    close(self->descriptor);
    *self = (mapping){0};
}

bool mapping_is_intact(const mapping *self, failure *why) {
    if (!self->range) return true;
    struct stat now;
    if (fstat(self->descriptor, &now) || now.st_size != self->opened.st_size ||
        nanoseconds(now.st_mtim) != nanoseconds(self->opened.st_mtim))
        return fail(why, "it changed while it was being read; run again once it is whole");
    return !self->range->faulted || fail(why, "a part of it could not be read; check its disk, and run again");
}

int64_t mapping_changed_ns(const mapping *self) {
    struct stat now;
    return self->range && fstat(self->descriptor, &now) == 0 ? nanoseconds(now.st_ctim) : 0;
}
