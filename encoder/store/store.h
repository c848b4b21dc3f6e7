// Where a run's results go: one stream, a folder with a file for each image, or a matrix with a row for each.
// A destination lasts until the process ends.
#pragma once
#include "base/staged_file.h"
#include "encoder/formats/format.h"
#include "encoder/sources/inputs.h"

// One input on its way through the pipeline.
typedef struct {
    input source;
    description what;
    output out; // set by `begin`
    bool begun;
    staged_file *file; // for the destination
} result;

typedef enum {
    ADMIT_TO_DO,
    ADMIT_FINISHED, // by an earlier run
    ADMIT_REPEATED, // in this run
    ADMIT_REFUSED,
} admission;

typedef struct destination destination;

struct destination {
    const format *kind;
    const settings *how;
    const char *path; // of something on the disk that it writes to; NULL for a pipe or device
    bool in_order;    // results come one at a time, in input order; otherwise from several threads at once
    bool resumable;

    // Called for each input, in order, before any work on it. May be NULL.
    admission (*admit)(destination *self, input *item, failure *why);
    // `begin`, then output_rows on result->out, then `end`. For an input that fails, `end` is given the cause, and
    // `begin` may not have come. If either returns false the run cannot go on.
    bool (*begin)(destination *self, result *item, failure *why);
    bool (*end)(destination *self, result *item, const char *error, failure *why);
    // Unless the run is `complete`, it keeps only what a later run can resume from.
    bool (*close)(destination *self, bool complete, failure *why);
};

typedef struct {
    const char *path;
    const format *kind;
    const settings *how; // with the engine's part filled in, for a folder or a matrix
    const inputs *sources;
    bool overwrite;
} destination_options;

// A NULL path is standard output.
destination *stream_open(const destination_options *options, failure *why);
destination *folder_open(const destination_options *options, failure *why);
destination *matrix_open(const destination_options *options, failure *why);

// Whether an earlier run left a matrix there.
bool is_matrix(const char *path);
