// A list of paths, one a line or each ended by a NUL, read as it arrives.
#pragma once
#include "base/failure.h"

#include <limits.h>
#include <stdio.h>

typedef struct {
    FILE *stream;
    const char *name; // for failures
    bool nul_separated;
    bool is_live; // then a NUL spoils only its line; a saved list with one is not text, and is refused whole
    size_t count; // of the entries read so far
    char path[PATH_MAX];
} file_list;

typedef enum {
    LIST_PATH,
    LIST_BAD_ENTRY, // `path` has its start, and the list goes on
    LIST_END,
    LIST_BROKEN,
} list_step;

// Reads the next path into `path`, and nothing beyond its end.
// A list of lines may have blank ones, byte order marks, and spaces after a path.
list_step file_list_next(file_list *self, failure *why);
