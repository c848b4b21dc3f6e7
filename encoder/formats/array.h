// Embeddings read back from files: glmvis's own formats, and what NumPy, PyTorch and other engines write.
// Failures give the cause; the caller adds the file's name.
#pragma once
#include "encoder/media/image/span.h"
#include "weights/container.h"

typedef struct {
    const uint8_t *values; // need not be aligned
    value_type type;
    bool is_double, big_endian, column_major; // only in .npy; is_double overrides `type`
    bool is_raw;                              // then the shape is only a count
    tensor_shape shape;
    size_t count;
    size_t trailing_bytes; // only in .npy: what follows the values
    cJSON *record;         // an object: what the file says of its source and settings
    float *parsed;         // the values of a JSON file
} stored_array;

// Reads the array at the start of *rest, and moves past it. Only JSON leaves anything: the next line.
// `path` tells the format where the content does not. Call array_free in either case.
bool array_read(stored_array *out, span *rest, const char *path, value_type raw_type, failure *why);
void array_free(stored_array *self);

enum { ARRAY_CHUNK = 1024 };

// At most ARRAY_CHUNK values, from `first` on in row-major order. Exact.
void array_values(double *out, const stored_array *self, size_t first, size_t count);

// Each format's reader. They set the values and the shape, and may add to the record.
bool npy_read(stored_array *out, span file, failure *why);
bool safetensors_read(stored_array *out, span file, failure *why);
bool raw_read(stored_array *out, span file, value_type type, failure *why);
bool json_read(stored_array *out, span *rest, failure *why);
// What follows any of them: counts the values, and refuses none at all or a later release's file.
bool array_complete(stored_array *out, failure *why);

bool is_safetensors(span file);
// One readable tensor of a parsed file, with the file's record.
void safetensors_take(stored_array *out, const container *file, const stored_tensor *stored);

// The product of the sides, or 0 if no file could hold so many.
size_t shape_count(const tensor_shape *shape);
