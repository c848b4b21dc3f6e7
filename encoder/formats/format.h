// The file formats. An array is written as its rows arrive, so a video never has to be held whole.
#pragma once
#include "base/files.h"
#include "encoder/formats/record.h"
#include "weights/safetensors_layout.h"

#include <xxhash.h>

typedef struct output output;

typedef struct {
    const char *name;
    const char *extensions[4]; // the first is the one that glmvis gives
    const char *signature;     // what glmvis's files of this format have at `signature_at`, or NULL
    int signature_at;
    bool is_text;        // one file may hold many arrays
    bool has_record;     // it stores the settings
    bool has_grids;      // a matrix's rows are followed by each image's grid, as three int64
    bool grows_in_place; // its readers ignore what follows the last row
    // The size of a matrix's header, which is written last, into the room left for it.
    int matrix_header_bytes;
    // Sets the rows and images that such a header states, ended by a NUL. NULL if there is no header.
    void (*read_matrix_size)(description *whole, const char *header);
    // What precedes the rows; the caller frees it. `header` and `end` may be NULL.
    char *(*header)(size_t *size, const description *what, const encode_settings *settings);
    bool (*rows)(output *out, const void *values, size_t count, failure *why);
    bool (*end)(output *out, const char *error, failure *why); // it is given the cause if the array breaks off
} format;

extern const format json_format, raw_format, npy_format, safetensors_format;
// A few values and a hint, for a terminal.
extern const format preview_format;

// Both return NULL if there is none. An extension may be in any letter case.
const format *format_named(const char *name);
const format *format_of_path(const char *path);
// Whether the name is that of a file in a well-known format that glmvis does not write.
bool is_other_format(const char *path);
// What follows an image's name in an output folder.
const char *format_extension(const format *kind, value_type type);

// One array on its way to a file.
struct output {
    const format *kind;
    const encode_settings *settings;
    const description *what;
    int descriptor;
    const char *name;       // of the file, for failures
    long start;             // where the array begins in the file, or AT_POSITION
    XXH3_state_t *checksum; // of all that is written, unless it is NULL
    size_t rows, bytes;     // written so far
    bool is_preallocated;   // from `start` on; see base/preallocation.h
    // If not NULL, it takes the bytes in place of the descriptor.
    bool (*write)(void *context, const void *bytes, size_t size, failure *why);
    void *context;
};

bool output_begin(output *out, failure *why);
// `values` is [count, columns] in the stored type. The copies for --streams are made here.
bool output_rows(output *out, const void *values, size_t count, failure *why);
bool output_end(output *out, const char *error, failure *why);

// What the array's values take: exact for a binary format, less its header, and an estimate for JSON.
double output_size(const format *kind, const description *what, const encode_settings *settings);

// For the formats.
bool output_bytes(output *out, const void *bytes, size_t size, failure *why);
bool output_binary_rows(output *out, const void *values, size_t count, failure *why);

// Adds the grid after the layout's tensors, and the record, which it deletes. The caller frees the header.
char *safetensors_header(size_t *size, safetensors_layout *layout, cJSON *record, const description *what);

// The header of an npy file of any type, such as "<i8".
enum { NPY_HEADER_BYTES = 128 };
void npy_header(char header[NPY_HEADER_BYTES], const char *type, const size_t *shape, int dimensions);
