// A list of paths, one a line or each ended by a NUL, read as it arrives.
#pragma once
#include "base/failure.h"

#include <limits.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    const char *name; // for failures
    bool nul_separated;
    size_t count; // of the paths read so far
    char path[PATH_MAX];
} file_list;

typedef enum { LIST_PATH, LIST_END, LIST_BROKEN } list_step;

// Reads the next path into `path`, and nothing beyond its end.
// A list of lines may have blank ones, byte order marks, and spaces after a path.
list_step file_list_next(file_list *self, failure *why);
