// A whole file in memory, read-only. Another program may write to the file meanwhile, so ask mapping_is_intact before
// trusting what was computed from it.
#pragma once
#include "base/failure.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

typedef struct {
    const uint8_t *bytes; // never NULL once open, even for an empty file
    size_t size;
    struct watched_range *range;
    int descriptor;
    struct stat opened;
} mapping;

// Maps a regular file. The failure gives the cause; the caller adds the file's name.
bool mapping_open(mapping *self, const char *path, failure *why);
// Also takes a mapping that is zeroed or failed to open.
void mapping_close(mapping *self);

// Fails if the file has been written to since it was opened, or a part of it could not be read.
bool mapping_is_intact(const mapping *self, failure *why);
// When the file's inode last changed. That also tells of a write whose modification time was put back.
int64_t mapping_changed_ns(const mapping *self);

// From now on, a mapped page that is gone reads as zeros and does not raise SIGBUS. For a program's main.
void mapping_catch_faults(void);
