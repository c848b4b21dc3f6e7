// The header of a safetensors file: its length in 8 bytes, then a JSON object of tensors by name.
#include "weights/container.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LENGTH_BYTES = sizeof(uint64_t), MAX_HEADER_BYTES = 100000000 }; // the format's own limit

const char *safetensors_type_name(value_type type) {
    static const char *const names[] = {[TYPE_F32] = "F32", [TYPE_F16] = "F16", [TYPE_BF16] = "BF16"};
    return names[type];
}

static uint64_t header_length(const uint8_t *file) {
    uint64_t length;
    memcpy(&length, file, sizeof length);
    return length;
}

// The count of numbers, or -1 unless `array` is at most `most` whole numbers that a double holds exactly.
static int read_integers(int64_t *out, const cJSON *array, int most) {
    if (!cJSON_IsArray(array)) return -1;
    int count = 0;
    for (const cJSON *item = array->child; item; item = item->next) {
        const double value = cJSON_GetNumberValue(item);
        if (count == most || !(value >= 0 && value < 0x1p53) || (double)(int64_t)value != value) return -1;
        out[count++] = (int64_t)value;
    }
    return count;
}

static bool read_tensor(stored_tensor *stored, const cJSON *item) {
    const char *type_name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(item, "dtype"));
    int64_t span[2];
    stored->shape.rank = read_integers(stored->shape.sides, cJSON_GetObjectItemCaseSensitive(item, "shape"), MAX_RANK);
    if (!type_name || stored->shape.rank < 0 ||
        read_integers(span, cJSON_GetObjectItemCaseSensitive(item, "data_offsets"), 2) != 2 || span[1] < span[0])
        return false;
    snprintf(stored->name, sizeof stored->name, "%s", item->string);
    snprintf(stored->type_name, sizeof stored->type_name, "%s", type_name);
    stored->offset = span[0];
    stored->bytes = span[1] - span[0];
    for (value_type type = TYPE_F32; type <= TYPE_BF16; type++) {
        if (strcmp(type_name, safetensors_type_name(type)) != 0) continue;
        stored->readable = true;
        stored->type = type;
    }
    return true;
}

static bool read_tensors(container *self, cJSON *header, failure *why) {
    if (cJSON_IsObject(cJSON_GetObjectItemCaseSensitive(header, "__metadata__")))
        self->metadata = cJSON_DetachItemFromObjectCaseSensitive(header, "__metadata__");
    self->tensors = calloc(cJSON_GetArraySize(header) + 1, sizeof *self->tensors);
    if (!self->tensors) return fail_out_of_memory(why);
    for (const cJSON *item = header->child; item; item = item->next)
        if (strcmp(item->string, "__metadata__") != 0 && !read_tensor(&self->tensors[self->count++], item))
            return fail(why, "the header is damaged: %.100s has no valid type, shape or offsets; " DOWNLOAD_AGAIN,
                        item->string);
    return true;
}

bool safetensors_parse(container *self, const uint8_t *file, size_t size, failure *why) {
    const uint64_t length = header_length(file);
    if (length > MAX_HEADER_BYTES) return fail(why, "the header is damaged: it is over 100 MB long; " DOWNLOAD_AGAIN);
    if (length > size - LENGTH_BYTES)
        return fail(why, "the file is cut short, at %zu bytes, within its header; " DOWNLOAD_AGAIN, size);
    self->data = file + LENGTH_BYTES + length;
    cJSON *header = cJSON_ParseWithLength((const char *)file + LENGTH_BYTES, length);
    const bool read = cJSON_IsObject(header) ? read_tensors(self, header, why)
                                             : fail(why, "the header is damaged: it is not JSON; " DOWNLOAD_AGAIN);
    cJSON_Delete(header);
    return read;
}

bool safetensors_lacks_tower(const uint8_t *file, size_t size) {
    if (size < LENGTH_BYTES || header_length(file) > size - LENGTH_BYTES) return false;
    // Every prefix of the tower, "visual" or "vision", has these letters.
    return !memmem(file + LENGTH_BYTES, header_length(file), "vis", 3);
}
