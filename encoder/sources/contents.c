#include "encoder/sources/contents.h"

#include "encoder/media/image/image.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

bool fail_as_too_large(failure *why) {
    return fail(why, "it is larger than %zu GiB, the limit for an image file", MAX_IMAGE_FILE_BYTES >> 30);
}

bool contents_read(contents *self, int descriptor, size_t expected, size_t limit, failure *why) {
    for (size_t room = 0; self->size <= limit;) {
        if (self->size == room) {
            room = MIN(MAX(2 * room, expected + 4096) - 1, limit) + 1;
            const uint8_t *larger = realloc((void *)self->bytes, room);
            if (!larger) return fail(why, "out of memory");
            self->bytes = larger;
        }
        const ssize_t count = read(descriptor, (uint8_t *)self->bytes + self->size, room - self->size);
        if (count == 0) return true;
        if (count < 0 && errno != EINTR) return fail(why, "%m");
        self->size += MAX(count, 0);
    }
    return fail_as_too_large(why);
}

bool contents_map(contents *self, const char *path, failure *why) {
    if (!mapping_open(&self->mapped, path, why)) return false;
    self->bytes = self->mapped.bytes;
    self->size = self->mapped.size;
    return true;
}

bool contents_are_intact(const contents *self, failure *why) { return mapping_is_intact(&self->mapped, why); }

void contents_free(contents *self) {
    if (self->mapped.bytes)
        mapping_close(&self->mapped);
    else
        free((void *)self->bytes);
    *self = (contents){0};
}
