// A whole file in memory, read-only.
#pragma once
#include "base/failure.h"

#include <stddef.h>
#include <stdint.h>

typedef struct {
    const uint8_t *bytes; // never NULL once open, even for an empty file
    size_t size;
} mapping;

// Maps a regular file. The failure gives the cause; the caller adds the file's name.
bool mapping_open(mapping *self, const char *path, failure *why);
// Also takes a mapping that is zeroed or failed to open.
void mapping_close(mapping *self);
