#include "encoder/media/file.h"

#include "base/files.h"
#include "encoder/media/image/image.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

bool file_open(media_file *self, const char *path, failure *why) {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    *self = (media_file){.descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY)};
    struct stat status;
    if (self->descriptor < 0 || fstat(self->descriptor, &status) != 0) return fail(why, "%m");
    self->size = status.st_size;
    return S_ISREG(status.st_mode) || fail(why, "it must be a regular file, and is not");
}

media_file file_of_bytes(const uint8_t *bytes, size_t size) {
    return (media_file){-1, {bytes ? bytes : (const uint8_t *)"", size}, .size = size};
}

void file_close(media_file *self) {
    if (self->descriptor >= 0) close(self->descriptor);
    free(self->owned);
    *self = (media_file){.descriptor = -1};
}

span file_peek(const media_file *self, void *out, size_t offset, size_t size) {
    if (self->bytes.data) {
        const span part = span_part(self->bytes, offset, size);
        return (span){memcpy(out, part.data, part.size), part.size};
    }
    size_t done = 0;
    while (done < size) {
        const ssize_t count = pread(self->descriptor, (char *)out + done, size - done, (off_t)(offset + done));
        if (count == 0 || (count < 0 && errno != EINTR)) break;
        if (count > 0) done += count;
    }
    return (span){out, done};
}

bool file_load(media_file *self, failure *why) {
    if (self->bytes.data) return true;
    if (self->size > MAX_IMAGE_FILE_BYTES)
        return fail(why, "the file is past the limit of %zu GiB for an image", MAX_IMAGE_FILE_BYTES >> 30);
    self->owned = malloc(self->size + 1);
    if (!self->owned) return fail_out_of_memory(why);
    errno = 0;
    self->bytes = file_peek(self, self->owned, 0, self->size);
    if (self->bytes.size < self->size) return errno ? fail(why, "%m") : fail(why, "it changed while it was being read");
    close(self->descriptor);
    self->descriptor = -1;
    return true;
}

bool file_share(media_file *self, failure *why) {
    if (self->descriptor >= 0) return true;
    self->descriptor = memfd_create("input", MFD_CLOEXEC);
    if (self->descriptor < 0) return fail(why, "cannot make a file in memory: %m");
    return write_all(self->descriptor, self->bytes.data, self->bytes.size, AT_POSITION, "", why) ||
           fail_as(why, FAILURE_MEMORY, "cannot fill a file in memory: %m");
}
