// The file formats. An array is written as its rows arrive, so a video never has to be held whole.
#pragma once
#include "encoder/formats/record.h"

typedef struct output output;

typedef struct {
    const char *name;
    const char *extensions[4]; // the first is the one that glmvis gives
    bool is_text;              // one file may hold many arrays
    bool has_record;           // it stores the settings
    bool has_grids;            // a matrix's rows are followed by output_grid for each
    // The size of a matrix's header, which is written last, into the room left for it.
    int matrix_header_bytes;
    // `begin` and `end` may be NULL. `end` is given the cause if the array breaks off.
    bool (*begin)(output *out, failure *why);
    bool (*rows)(output *out, const void *values, size_t count, failure *why);
    bool (*end)(output *out, const char *error, failure *why);
} format;

extern const format json_format, raw_format, npy_format, safetensors_format;
// A few values and a hint, for a terminal.
extern const format preview_format;

// Both return NULL if there is none. An extension may be in any letter case.
const format *format_named(const char *name);
const format *format_of_path(const char *path);
// What follows an image's name in an output folder.
const char *format_extension(const format *kind, value_type type);

// One array on its way to a file.
struct output {
    const format *kind;
    const settings *how;
    const description *what;
    int descriptor;
    const char *name;   // of the file, for failures
    size_t rows, bytes; // written so far
};

bool output_begin(output *out, failure *why);
// `values` is [count, columns] in the stored type. The copies for --streams are made here.
bool output_rows(output *out, const void *values, size_t count, failure *why);
bool output_end(output *out, const char *error, failure *why);
// As int64. For a matrix, these calls take the place of output_end.
bool output_grid(output *out, const int grid[3], failure *why);

// What the array's values take: exact for a binary format, less its header, and an estimate for JSON.
double output_size(const format *kind, const description *what, const settings *how);

// For the formats.
bool output_bytes(output *out, const void *bytes, size_t size, failure *why);
bool output_binary_rows(output *out, const void *values, size_t count, failure *why);
