// Whether a candidate agrees with its golden, and where it does not.
#pragma once
#include "encoder/commands/compare/difference.h"
#include "encoder/formats/stages.h"

// Provisional: these come from others' reports of the real tower, and await measurement (docs/regression.md).
// Two float32 programs agree to 1.2e-5, and flat colour is some 4 times worse. Two 16-bit ones differ by up to 0.08.
#define FLOAT32_TOLERANCE 2e-4
#define HALF_TOLERANCE 0.1

// The default bound on one token, beside that on the whole.
double row_tolerance(double overall);

// The arithmetic that a file which records none is taken to have had.
typedef enum { TAKEN_AS_HALF, TAKEN_AS_EXACT, BY_STORED_TYPE } unrecorded_precision;

typedef struct {
    double overall, per_row; // bounds on the relative L2; NAN leaves one to its default
    bool bitwise;
    unrecorded_precision unrecorded;
    bool keeps_rows; // each row's error is wanted, for a heatmap
    int grid[3];     // for files that record none; zeros if unknown
} criteria;

// How the values lie in the image. A row is a token, a patch, or a pooled image.
typedef struct {
    tensor_shape shape;
    size_t rows, columns, streams;
    int side;         // CELL or PATCH; 0 if rows have no known place
    int across, down; // in those units, for one frame
} row_layout;

typedef struct {
    size_t index; // of the token or patch, whatever its stream
    int pair, row, column;
} row_place;

typedef struct {
    bool passed;
    bool measured;      // false if there is only a cause
    failure cause;      // why it did not pass
    failure mismatches; // the settings that differ, or empty
    row_layout layout;
    difference found;
    double overall, per_row; // the bounds in force
    const char *basis;       // where they come from
    bool would_pass_as_half; // it failed only since a file was taken to be exact
} verdict;

typedef struct {
    stage_text name;
    const char *lacking; // "golden" or "candidate", and then there is no result; or NULL
    verdict result;
} stage_outcome;

typedef struct {
    verdict result;
    const char *paths[2]; // the golden's and the candidate's; one that is missing is NULL
    char *image;          // NULL if it is unknown
    float *row_l2;
    stage_outcome *stages; // a growing array; NULL unless a side holds every stage
    stage_text stage;      // which of them `result` is of
} judged_pair;

// Unless `row_l2` is NULL, *row_l2 gets each row's error, or NULL; the caller frees it.
verdict verdict_of(float **row_l2, const stored_array pair[2], const criteria *wanted);

// Only the index means anything if layout->side is 0.
row_place place_of_row(const row_layout *layout, size_t row);
