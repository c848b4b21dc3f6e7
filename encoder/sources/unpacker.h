// A file's bytes in order, through gzip if that is how it starts. Unlike gzread and libarchive's own filter, it never
// comes to a clean end without having checked every checksum.
#pragma once
#include "base/failure.h"

#include <stddef.h>
#include <stdint.h>

typedef struct unpacker unpacker;

// Takes only a regular file. The failure gives the cause; the caller adds the path.
unpacker *unpacker_open(const char *path, failure *why);
// Also takes NULL.
void unpacker_close(unpacker *self);

bool unpacker_is_compressed(const unpacker *self);
// Returns the count, which is 0 at the end and -1 once unpacker_error has a cause.
long unpacker_read(unpacker *self, void *bytes, size_t size);
// Passes over at most `count` bytes if that is quicker than reading them, and returns how many.
int64_t unpacker_skip(unpacker *self, int64_t count);
// NULL if there is none.
const char *unpacker_error(const unpacker *self);
