// The lines of a manifest: a header with the settings, and then entries. The last entry for a name is the one in force.
#pragma once
#include "encoder/formats/format.h"
#include "encoder/sources/input.h"

#include <stdio.h>

// What a matrix's name gains for the files beside it.
#define MATRIX_MANIFEST ".manifest.jsonl"
#define MATRIX_LIST ".paths.txt"

// Where a line lies in its file.
typedef struct {
    long offset, length;
} line_place;

typedef struct {
    cJSON *json;
    line_place place;
    char *name, *source; // the name cannot lead out of a folder
    bool done;
    stamp seen;
    int64_t written_ns;
    int64_t bytes;     // of its file, in a folder
    int64_t row;       // in a matrix, or -1
    uint64_t checksum; // of that row
} manifest_entry;

// Fails if the text is not an entry. After a success, call manifest_entry_free.
bool manifest_entry_parse(manifest_entry *entry, const char *text, line_place place);
void manifest_entry_free(manifest_entry *entry);

cJSON *manifest_header(const format *kind, const settings *how);
// An entry for an input that gave `what`, or failed with `error`. A destination adds where it put the values.
cJSON *manifest_line(const input *item, const description *what, const char *error, const settings *how);

// Fails, naming each difference, unless the settings that both objects have are equal.
bool settings_agree(const cJSON *found, const cJSON *wanted, failure *why);

// How an input stands to the entry for its name.
typedef enum {
    SOURCE_SAME,
    SOURCE_CHANGED,
    SOURCE_UNKNOWN, // it is a stream, or cannot be read now
    SOURCE_OTHER,   // the entry is for another file, which still exists
} source_state;

source_state manifest_entry_compare(const manifest_entry *entry, const input *item);
// For a video: fails unless its frames were sampled as they would be now.
bool manifest_entry_sampled_alike(const manifest_entry *entry, const settings *how, failure *why);

typedef struct {
    FILE *stream;
    cJSON *header; // NULL if the file is empty
    long end;      // of the whole lines read so far; a last line that a kill cut short lies beyond it
    size_t damaged_lines;
    char *line;
    size_t room;
} manifest_reader;

// Reads the header, and refuses a file that is not a manifest or is from a later release. It takes over the stream,
// which may be NULL after a failed fopen. Close the reader even after a failure.
bool manifest_reader_open(manifest_reader *self, FILE *stream, const char *path, failure *why);
bool manifest_reader_next(manifest_reader *self, manifest_entry *entry);
void manifest_reader_close(manifest_reader *self);
