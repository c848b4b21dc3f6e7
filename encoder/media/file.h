// An input's file: an open regular file, or bytes in memory. A file is read and never mapped, since a mapped file that
// shrinks would raise a signal in the host program. Failures give the cause; the caller adds the name.
#pragma once
#include "base/failure.h"
#include "encoder/media/image/span.h"

typedef struct {
    int descriptor; // or -1
    span bytes;     // all of them, if they are in memory
    size_t size;
    uint8_t *owned;
} media_file;

// Close it even after a failure.
bool file_open(media_file *self, const char *path, failure *why);
media_file file_of_bytes(const uint8_t *bytes, size_t size);
void file_close(media_file *self);

// Fills `out` with as many as there are of `size` bytes from `offset` on.
span file_peek(const media_file *self, void *out, size_t offset, size_t size);
// Brings it into `bytes`, unless it is larger than an image may be.
bool file_load(media_file *self, failure *why);
// Gives it a descriptor, for another program to read.
bool file_share(media_file *self, failure *why);
