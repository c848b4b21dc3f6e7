#include "base/mapping.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool map_descriptor(mapping *self, int descriptor, failure *why) {
    struct stat status;
    if (fstat(descriptor, &status) != 0) return fail(why, "%m");
    if (!S_ISREG(status.st_mode)) return fail(why, "not a regular file");
    const void *bytes = status.st_size ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0) : "";
    if (bytes == MAP_FAILED) return fail(why, "cannot be mapped into memory: %m");
    *self = (mapping){bytes, status.st_size};
    return true;
}

bool mapping_open(mapping *self, const char *path, failure *why) {
    *self = (mapping){0};
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return fail(why, "%m");
    const bool mapped = map_descriptor(self, descriptor, why);
    close(descriptor);
    return mapped;
}

void mapping_close(mapping *self) {
    if (self->size) munmap((void *)self->bytes, self->size);
    *self = (mapping){0};
}
