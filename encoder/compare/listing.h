// The stored embeddings under a folder, or one such file, with what manifests say of them.
#pragma once
#include "base/failure.h"

#include <cjson/cJSON.h>
#include <stdint.h>

typedef struct {
    char *path;
    char *name;            // the path within the folder, less the format's extension: two folders pair up by it
    const cJSON *settings; // a manifest's header, or NULL
    cJSON *grid;           // its grid_thw, or NULL
    bool failed;           // its last attempt failed, so the file is from an earlier one
    int64_t written_ns;
} listed_file;

typedef struct {
    bool is_folder;
    listed_file *files; // a growing array, sorted by name
    cJSON *headers;
} listing;

// Failures name the file. Call listing_close in either case.
bool listing_open(listing *self, const char *path, failure *why);
void listing_close(listing *self);

// The image that a matrix's row was made from, or NULL if there is no list beside it. The caller frees it.
char *listed_row_path(const listed_file *matrix, size_t row);
