// Whether a candidate agrees with its golden, and where it does not.
#pragma once
#include "encoder/commands/compare/difference.h"

typedef struct {
    double overall, per_row; // bounds on the relative L2; NAN leaves one to its default
    bool bitwise;
    int grid[3]; // for files that record none; zeros if unknown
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
} verdict;

// Unless `row_l2` is NULL, *row_l2 gets each row's error, or NULL; the caller frees it.
verdict verdict_of(float **row_l2, const stored_array pair[2], const criteria *wanted);

// Only the index means anything if layout->side is 0.
row_place place_of_row(const row_layout *layout, size_t row);
