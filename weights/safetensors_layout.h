// The header of a safetensors file that is to be written. Its tensors' data follow in the order of adding.
#pragma once
#include "weights/container.h"

typedef struct {
    cJSON *header, *metadata;
    size_t data_bytes;
} safetensors_layout;

safetensors_layout safetensors_start(void);
void safetensors_add(safetensors_layout *self, const char *name, const char *type_name, const tensor_shape *shape,
                     size_t bytes);
// Ends the layout. Returns all that precedes the data, padded to a multiple of `unit`, for the caller to free.
char *safetensors_finish(size_t *size, safetensors_layout *self, size_t unit);
