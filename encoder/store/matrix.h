// Many inputs' rows in one array, with a list of their paths, a manifest and, unless they are pooled, an index.
//
// New rows are pending until the run ends. They go after the last row of an npy matrix, where its readers ignore them,
// and otherwise to a hidden file. Their lines give their place and checksum, so a later run finds them in either.
// Then the matrix is published: in place if every row already lies where it belongs, and otherwise as a new file.
//
// This header is for the files matrix*.c.
#pragma once
#include "base/sorted_map.h"
#include "encoder/store/committer.h"
#include "encoder/store/ledger.h"

#include <pthread.h>

typedef enum { IN_MATRIX, IN_PENDING, ROW_FILES } row_file;

typedef struct {
    char *list, *index, *manifest, *lock;
    char *pending, *marker;
    char *new_pending, *new_manifest; // for results that are to replace all that the matrix holds
} matrix_names;

typedef struct {
    store base;
    matrix_names names;
    cJSON *header;
    size_t row_bytes;
    bool is_replacing; // the ledger and the pending rows have the `new_` names
    bool has_model;
    struct stat model; // whose permissions a new file takes
    committer *commits;
    long preallocated_end; // or 0; results begin one at a time
    bool is_pending_name_flushed;
    bool leaves_backlog; // the last group is entered unflushed

    // What the run found.
    int files[ROW_FILES]; // descriptors, or -1
    bool is_growable;     // the matrix may be written in place
    bool is_well_formed;  // its header and its size agree with each other and with the settings
    description published;
    int64_t unidentified_rows; // in it, that neither the manifest nor the list accounts for
    bool had_results, had_index;

    pthread_mutex_t writers_lock; // of what follows
    row_file appends_to;
    int64_t begun_rows, ended_rows; // where the next result goes, and up to where all have ended
    result **early;                 // a growing array of those that ended before an earlier one

    pthread_mutex_t lock; // of what follows
    ledger *entries;
    bool is_vouched;     // recovered rows are known to have this run's settings
    sorted_map *repeats; // how often a source has come, if more than once
    sorted_map *traces;  // NULL until an input is new
    char *last_folder, *last_real_folder;
} matrix;

// matrix.c

const char *matrix_file_name(const matrix *self, row_file file);
long matrix_offset(const matrix *self, int64_t row);
// Reads the slot's rows, and gives their checksum. Unless `copy` is NULL they are written there too.
// If they cannot be read, why->text is empty.
bool matrix_read_rows(uint64_t *checksum, const matrix *self, const ledger_slot *slot, output *copy, failure *why);

// matrix_load.c

// What a source's keys start with, whichever path it is reached by. The caller frees both.
char *matrix_identity(matrix *self, const char *source, const char *member, uint64_t stream_checksum);
char *matrix_key(const char *identity, int occurrence);
// Counts on from 1 for each identity; `loading` and admitting count apart.
int matrix_next_repeat(matrix *self, const char *identity, bool loading);
uint64_t matrix_trace(const char *name, stamp seen);
// Notes that a slot gets rows with this checksum.
void matrix_vouch(matrix *self, const ledger_slot *slot, uint64_t checksum);
// Opens the files, fills the ledger's index, and finds where the next rows go. Without `keeps_rows`, the matrix's own
// rows are passed over.
bool matrix_load(matrix *self, bool keeps_rows, failure *why);
// Lets the next run trust the matrix and the manifest as they are now, or with `trusted` unset has it read them.
bool matrix_seal(const matrix *self, bool trusted, failure *why);

// matrix_publish.c

bool matrix_publish(matrix *target, bool prune, store_report *report, failure *why);
// Completes a publication that a kill cut short, and removes what an unfinished one left.
bool matrix_recover(const char *path, const matrix_names *names, failure *why);
