// The lines of a manifest: a header with the settings, and then entries. docs/formats.md lists their keys.
#pragma once
#include "encoder/formats/format.h"
#include "encoder/sources/input.h"

#include <stdio.h>

// What a matrix's name gains for the files beside it.
#define MATRIX_MANIFEST ".manifest.jsonl"
#define MATRIX_LIST ".paths.txt"
#define MATRIX_INDEX ".index.npy"
#define MATRIX_PENDING ".rows" // and this one is hidden

// A row of that index: the first row, the number of rows, and the grid.
typedef struct {
    int64_t first_row, rows, grid[3];
} index_row;

// Where a line lies in its file.
typedef struct {
    long offset, length;
} line_place;

// A number that is absent is -1; a checksum, a seal or an occurrence is 0.
typedef struct {
    cJSON *json;
    line_place place;
    char *name; // it cannot lead out of a folder
    char *path, *source;
    char *member; // its name within the archive that is the source, a page's number, or NULL
    bool is_stream, is_video;
    bool is_unchecked; // release 0.1.0 made it, and may have read its source otherwise
    bool is_unflushed; // in a matrix: its seal does not cover these rows
    bool has_own_settings;
    bool failed;     // the last attempt
    bool has_result; // from that attempt, or from an earlier one
    stamp seen;
    uint64_t source_checksum;
    membership within;
    int64_t written_ns;
    uint64_t checksum, seal;
    int64_t bytes;     // of its file, in a folder
    int64_t row, rows; // in a matrix
    int occurrence;    // likewise
    int grid[3];
} manifest_entry;

// Fails if the text is not an entry. After a success, call manifest_entry_free.
bool manifest_entry_parse(manifest_entry *entry, const char *text, line_place place);
void manifest_entry_free(manifest_entry *entry);

cJSON *manifest_header(const format *kind, const encode_settings *settings);
// An entry for an input that gave `what`, or with NULL failed. A store adds where it put the values.
cJSON *manifest_line(const input *item, const description *what, const char *error, const encode_settings *settings);
// A copy of the entry's line, with the outcome that `error` gives. Unless it is NULL, `item` becomes the source.
cJSON *manifest_line_amended(const manifest_entry *entry, const input *item, const char *error);
// A copy that says that this release reads the source alike, with or without the option as_stored.
cJSON *manifest_line_checked(const manifest_entry *entry, bool as_stored);
void manifest_set_count(cJSON *line, const char *key, int64_t count);
void manifest_set_checksum(cJSON *line, const char *key, uint64_t checksum);

// A seal is a line's last key and has a fixed width, so it can be set in place. The line must have one.
bool manifest_seal(int descriptor, line_place place, uint64_t seal, const char *path, failure *why);
// Fails unless the line ends with a seal.
bool manifest_read_seal(uint64_t *seal, const char *line);

// Fails, naming each difference, unless the settings that both objects have are equal.
bool settings_agree(const cJSON *found, const cJSON *wanted, failure *why);
// Fails unless the settings that bear on this entry alone are as they are now: a video's sampling, the levels, the dpi.
bool manifest_entry_agrees(const manifest_entry *entry, const encode_settings *settings, failure *why);

typedef struct {
    FILE *stream;
    cJSON *header; // NULL if a power cut took it; the entries then mean nothing, and are not read
    long end;      // of the whole lines read so far; a last line that a kill cut short lies beyond it
    size_t damaged_lines;
    char *line;
    size_t room;
} manifest_reader;

// Reads the header, and refuses a file that is not a manifest or is from a later release. Close it even then.
bool manifest_reader_open(manifest_reader *self, const char *path, failure *why);
bool manifest_reader_next(manifest_reader *self, manifest_entry *entry);
void manifest_reader_close(manifest_reader *self);

// How a manifest stands to the settings of a run.
typedef enum {
    MANIFEST_UNUSABLE,
    MANIFEST_ABSENT,
    MANIFEST_LOST, // to a power cut
    MANIFEST_AGREES,
    MANIFEST_OBSOLETE,  // it has other settings, and no results
    MANIFEST_CONFLICTS, // it has results with other settings
} manifest_standing;

// For the first and the last of those, `why` says what stands in the run's way.
manifest_standing manifest_survey(const char *path, const cJSON *header, failure *why);

// The paths of a folder's manifests, as a growing array. Sets errno and returns false if it cannot be read.
bool manifests_in_folder(char ***paths, const char *folder);
void manifests_free(char **paths);
bool is_folder_manifest_name(const char *name);

// What follows the names of the results in a folder with this header, or NULL if it names no format.
const char *manifest_extension(const cJSON *header);

// Whether a matrix with this header has an index.
bool manifest_has_index(const cJSON *header);

// A matrix's list has a path a line. One that would not read back as a line is a JSON string. The caller frees both.
char *list_line_of_path(const char *path);
// NULL unless it is a whole line.
char *path_of_list_line(const char *line, size_t length);
