#include "encoder/sources/unpacker.h"

#include "base/allocate.h"
#include "base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <zlib.h>

enum { INPUT_BYTES = 1 << 17, GZIP_ONLY = 16 + MAX_WBITS };

static const uint8_t gzip_magic[] = {0x1f, 0x8b};

struct unpacker {
    int descriptor;
    int64_t position, size; // in the file
    bool is_compressed;
    bool is_between_members; // of gzip's, each of which ends with its checksum
    const char *error;
    z_stream stream;
    uint8_t input[INPUT_BYTES];
};

unpacker *unpacker_open(const char *path, failure *why) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) {
        fail(why, "%m");
        return NULL;
    }
    struct stat status;
    if (fstat(descriptor, &status) || !S_ISREG(status.st_mode)) {
        close(descriptor);
        fail(why, "an archive is checked before it is used, so it must be a regular file");
        return NULL;
    }
    unpacker *self = allocate(sizeof *self);
    self->descriptor = descriptor;
    self->size = status.st_size;
    self->is_compressed =
        read_all(descriptor, self->input, sizeof gzip_magic, 0) && !memcmp(self->input, gzip_magic, sizeof gzip_magic);
    if (self->is_compressed && inflateInit2(&self->stream, GZIP_ONLY) != Z_OK) allocated(NULL);
    return self;
}

void unpacker_close(unpacker *self) {
    if (!self) return;
    if (self->is_compressed) inflateEnd(&self->stream);
    close(self->descriptor);
    free(self);
}

bool unpacker_is_compressed(const unpacker *self) { return self->is_compressed; }
const char *unpacker_error(const unpacker *self) { return self->error; }

static long read_file(unpacker *self, void *bytes, size_t size) {
    const long count = TEMP_FAILURE_RETRY(pread(self->descriptor, bytes, size, self->position));
    if (count < 0) self->error = strerror(errno);
    self->position += MAX(count, 0);
    return count;
}

// Returns false at the end of the file. What follows the last member is ignored, as gzip does.
static bool inflate_more(unpacker *self) {
    z_stream *stream = &self->stream;
    if (stream->avail_in == 0) {
        const long count = read_file(self, self->input, sizeof self->input);
        stream->next_in = self->input;
        stream->avail_in = MAX(count, 0);
    }
    if (self->is_between_members && (stream->avail_in == 0 || *stream->next_in != gzip_magic[0])) return false;
    const int status = inflate(stream, Z_NO_FLUSH);
    self->is_between_members = status == Z_STREAM_END;
    if (status == Z_STREAM_END) inflateReset(stream);
    if (status != Z_OK && status != Z_STREAM_END && !self->error)
        self->error = stream->msg ? stream->msg : "it stops short";
    return true;
}

long unpacker_read(unpacker *self, void *bytes, size_t size) {
    if (!self->is_compressed) return read_file(self, bytes, size);
    self->stream.next_out = bytes;
    self->stream.avail_out = size;
    while (!self->error && self->stream.avail_out > 0 && inflate_more(self)) continue;
    return self->error ? -1 : (long)(size - self->stream.avail_out);
}

int64_t unpacker_skip(unpacker *self, int64_t count) {
    const int64_t skipped = self->is_compressed ? 0 : MAX(MIN(count, self->size - self->position), 0);
    self->position += skipped;
    return skipped;
}
