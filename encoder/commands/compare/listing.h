// The stored embeddings under a folder, or one such file, with what manifests say of them.
#pragma once
#include "base/sorted_map.h"
#include "encoder/store/manifest.h"

// Of a manifest's line: its source's time, and its own.
typedef struct {
    int64_t modified_ns, written_ns;
} entry_times;

typedef struct {
    char *path;
    char *name;            // the path within the folder, less the format's extension: two folders pair up by it
    const cJSON *settings; // a manifest's header, or NULL
    cJSON *grid;           // its grid_thw, or NULL
    cJSON *precision;      // its own, if that is not the header's; or NULL
    bool is_matrix;
    char *failed;   // an input whose last attempt failed, so that its values here are from an earlier one; or NULL
    char *document; // the source of a page or a member, or NULL
    entry_times times;
} listed_file;

typedef struct {
    bool is_folder;
    listed_file *files; // a growing array, sorted by name
    cJSON *headers;
    sorted_map *failed_documents; // by source, or NULL
} listing;

// Failures name the file. Call listing_close in either case.
bool listing_open(listing *self, const char *path, failure *why);
void listing_close(listing *self);

// Maps the index of a matrix of tokens. Fails for any other file, and the mapping may still be closed.
bool listed_index(mapping *index, const listed_file *matrix);
size_t index_length(const mapping *index);
index_row index_at(const mapping *index, size_t number);

// The number of the input that a matrix's row was made from.
size_t listed_input_of_row(const listed_file *matrix, size_t row);
// That input's path, or NULL if there is no list beside the matrix. The caller frees it.
char *listed_input_path(const listed_file *matrix, size_t number);
