// A file's bytes in memory: read, or mapped if it is large. Failures give the cause; the caller adds the path.
#pragma once
#include "base/mapping.h"
#include "encoder/media/image/span.h"

#include <stdatomic.h>

typedef struct {
    const uint8_t *bytes; // NULL until they are read
    size_t size;
    mapping mapped;
    atomic_int *owners; // NULL if it has the bytes to itself
    size_t shares;      // into which its bytes are divided, for counting memory
} contents;

// A larger file is mapped, so that one refused by its header is never read. A smaller one is cheaper to read.
enum { LARGE_FILE_BYTES = 16 << 20 };

static inline span contents_span(const contents *self) { return (span){self->bytes, self->size}; }

// As `read`, but it waits for a descriptor that does not block.
long read_some(int descriptor, void *bytes, size_t size);
// Reads that many bytes, or all if there are fewer.
bool contents_read_start(contents *self, int descriptor, size_t count, failure *why);
// Reads on to the end, or fails as too large for an image once there are more than `limit` bytes.
bool contents_read(contents *self, int descriptor, size_t expected, size_t limit, failure *why);
// Another owner of bytes that were read, which is one of `shares`.
contents contents_share(contents *self, size_t shares);
bool contents_map(contents *self, const char *path, failure *why);
// Call it after using the bytes. Fails if they changed meanwhile.
bool contents_are_intact(const contents *self, failure *why);
void contents_free(contents *self);

bool fail_as_too_large(failure *why);
