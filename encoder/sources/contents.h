// A file's bytes in memory: read, or mapped if it is large. Failures give the cause; the caller adds the path.
#pragma once
#include "base/mapping.h"

typedef struct {
    const uint8_t *bytes; // NULL until they are read
    size_t size;
    mapping mapped;
} contents;

// A larger file is mapped, so that one refused by its header is never read. A smaller one is cheaper to read.
enum { LARGE_FILE_BYTES = 16 << 20 };

// Reads to the end, or fails as too large for an image once there are more than `limit` bytes.
bool contents_read(contents *self, int descriptor, size_t expected, size_t limit, failure *why);
bool contents_map(contents *self, const char *path, failure *why);
// Call it after using the bytes. Fails if they changed meanwhile.
bool contents_are_intact(const contents *self, failure *why);
void contents_free(contents *self);

bool fail_as_too_large(failure *why);
