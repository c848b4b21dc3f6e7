// Where a run's results go: one stream, a folder with a file for each image, or a matrix with rows for each.
// ledger.h states what a folder and a matrix promise. A store lasts until the process ends.
#pragma once
#include "encoder/formats/format.h"
#include "encoder/sources/input.h"

#include <stdatomic.h>

// One input on its way to a store.
typedef struct {
    input source;
    description what;
    char *error; // if it has failed
    output out;  // set by `begin`
    bool begun;
    // The store's own.
    struct staged_file *file;
    int64_t row;
    uint64_t checksum;
} result;

typedef enum {
    ADMIT_TO_DO,
    ADMIT_FINISHED, // by an earlier run
    ADMIT_REPEATED, // in this run
    ADMIT_REFUSED,
} admission;

typedef enum {
    WRITE_ONE_AT_A_TIME,  // in input order
    WRITE_BEGIN_IN_ORDER, // images' rows may overlap in time; all else goes one at a time
    WRITE_IN_ANY_ORDER,
} write_order;

typedef enum {
    RUN_REFUSED, // before any work
    RUN_STOPPED,
    RUN_ENDED,
} run_ending;

// What closing a store did to the results that the run did not name.
typedef struct {
    size_t kept, pruned, lost;
    bool prune_withheld;      // since the run was not `complete`
    bool needs_other_command; // closing failed, and would again
} store_report;

// The store calls these from any thread.
typedef struct {
    // The result has reached the disk, or its failure has been entered. The store frees it afterwards.
    void (*settled)(void *context, const result *item);
    void (*broke)(void *context, const failure *why);
    void *context;
} store_listener;

typedef struct {
    const char *path;
    const format *kind;
    const encode_settings *settings; // with the engine's part filled in, for a folder or a matrix
    shard share;
    bool overwrite, prune;
    bool all_listed; // every input has been listed before the run starts
    bool is_live;    // someone may be waiting for each result
    store_listener listener;
    const atomic_int *cancelled; // cuts a long `close` short when it is not 0
} store_options;

typedef struct store store;

struct store {
    store_options options;
    const char *disk; // a path on the disk that it writes to; NULL for a pipe or device
    write_order order;
    bool resumable;
    bool overwrite_resumes; // whether --overwrite, given again, keeps what this run has finished

    // Called for each input that has a name, in order, before any work on it. NULL unless it is resumable.
    admission (*admit)(store *self, input *item, failure *why);
    // If every image of this archive is finished, admits them all and returns their count. Otherwise returns 0.
    size_t (*admit_archive)(store *self, input *archive);
    // Where a finished input's result is, and its sizes. NULL unless it is a folder. The caller deletes it.
    cJSON *(*describe)(store *self, const input *item);

    // `begin`, then output_rows on item->out, then `end`, which takes over the result. `begin` may fail the input
    // alone by setting its error. If either returns false the run cannot go on.
    bool (*begin)(store *self, result *item, failure *why);
    bool (*end)(store *self, result *item, failure *why);

    // Waits until all that has ended is settled. A run that did not end leaves only what a later one can resume from.
    // `complete` says that every input could be listed, found and admitted.
    bool (*close)(store *self, run_ending ending, bool complete, store_report *report, failure *why);
};

// A NULL path is standard output.
store *stream_open(const store_options *options, failure *why);
store *folder_open(const store_options *options, failure *why);
store *matrix_open(const store_options *options, failure *why);

// Whether an earlier run left a matrix there, or rows for one.
bool is_matrix(const char *path);
// Whether the file is a matrix's manifest, list or index.
bool lies_beside_matrix(const char *path);
// Fails if the file is a manifest, lies beside a matrix, or is a result that a folder's manifest lists.
bool check_belongs_to_no_store(const char *path, failure *why);

void result_free(result *item);

// For the stores.
void result_fail(result *item, const char *error);
// Aims item->out at a file, and with `checked` has it keep a checksum, which result_take_checksum ends.
void result_aim(result *item, const store *target, int descriptor, const char *name, long start, bool checked);
void result_take_checksum(result *item);
// Tells the listener, and frees the result.
void store_settle(const store *self, result *item);
