// What a safetensors or GGUF file holds, whatever model it is of. Failures give the cause; the caller adds the name.
#pragma once
#include "base/failure.h"
#include "weights/table.h"

#include <cjson/cJSON.h>

typedef struct {
    char name[128];     // a longer one is cut, and is none of the tower's
    char type_name[16]; // as the format spells it
    bool readable;      // whether that is a value_type
    value_type type;
    tensor_shape shape;
    uint64_t offset, bytes; // within the container's data
} stored_tensor;

typedef struct {
    bool is_gguf;
    const uint8_t *data;
    stored_tensor *tensors; // in the order of their data
    size_t count;
    cJSON *metadata; // an object, or NULL
} container;

// Tells the format by content. After success every tensor lies within the file, apart from the others, and a readable
// one has as many bytes as its shape needs. Call container_free in either case.
bool container_parse(container *self, const uint8_t *file, size_t size, failure *why);
void container_free(container *self);

// The two formats' headers. They leave the checks above to container_parse.
bool safetensors_parse(container *self, const uint8_t *file, size_t size, failure *why);
bool gguf_parse(container *self, const uint8_t *file, size_t size, failure *why);

// The size of a readable tensor of this type and shape. False if there can be no such tensor.
bool stored_bytes_needed(uint64_t *out, const stored_tensor *stored);

// A look at a safetensors header that is far quicker than parsing it: true if it certainly has no tensor of a tower.
bool safetensors_lacks_tower(const uint8_t *file, size_t size);

// For F32, F16 and BF16.
const char *safetensors_type_name(value_type type);

#define GGUF_MAGIC "GGUF"
#define DOWNLOAD_AGAIN "download it again"
