#include "encoder/sources/contents.h"

#include "base/allocate.h"
#include "encoder/media/image/image.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

bool fail_as_too_large(failure *why) {
    return fail(why, "it is larger than %zu GiB, the limit for an image file, or for anything in a pipe or an archive",
                MAX_IMAGE_FILE_BYTES >> 30);
}

long read_some(int descriptor, void *bytes, size_t size) {
    for (;;) {
        const long count = read(descriptor, bytes, size);
        if (count >= 0 || (errno != EINTR && errno != EAGAIN)) return count;
        poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, -1);
    }
}

bool contents_read_start(contents *self, int descriptor, size_t count, failure *why) {
    uint8_t *larger = realloc((void *)self->bytes, count);
    if (!larger) return fail_out_of_memory(why);
    self->bytes = larger;
    for (long taken = 1; taken > 0 && self->size < count; self->size += taken) {
        taken = read_some(descriptor, larger + self->size, count - self->size);
        if (taken < 0) return fail(why, "%m");
    }
    return true;
}

bool contents_read(contents *self, int descriptor, size_t expected, size_t limit, failure *why) {
    while (self->size <= limit) {
        const size_t room = MIN(MAX(2 * self->size, expected + 4096), limit + 1);
        if (!contents_read_start(self, descriptor, room, why)) return false;
        if (self->size < room) return true;
    }
    return fail_as_too_large(why);
}

contents contents_share(contents *self, size_t shares) {
    if (!self->owners) {
        self->owners = allocate(sizeof *self->owners);
        *self->owners = 1;
    }
    ++*self->owners;
    return (contents){self->bytes, self->size, .owners = self->owners, .shares = shares};
}

bool contents_map(contents *self, const char *path, failure *why) {
    if (!mapping_open(&self->mapped, path, why)) return false;
    self->bytes = self->mapped.bytes;
    self->size = self->mapped.size;
    return true;
}

bool contents_are_intact(const contents *self, failure *why) { return mapping_is_intact(&self->mapped, why); }

void contents_free(contents *self) {
    if (self->mapped.bytes) {
        mapping_close(&self->mapped);
    } else if (!self->owners || --*self->owners == 0) {
        free((void *)self->bytes);
        free((void *)self->owners);
    }
    *self = (contents){0};
}
