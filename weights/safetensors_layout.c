#include "weights/safetensors_layout.h"

#include "base/allocate.h"

#include <string.h>
#include <sys/param.h>

safetensors_layout safetensors_start(void) {
    cJSON *header = allocated(cJSON_CreateObject());
    return (safetensors_layout){header, cJSON_AddObjectToObject(header, "__metadata__"), 0};
}

void safetensors_add(safetensors_layout *self, const char *name, const char *type_name, const tensor_shape *shape,
                     size_t bytes) {
    cJSON *entry = cJSON_AddObjectToObject(self->header, name);
    cJSON_AddStringToObject(entry, "dtype", type_name);
    cJSON *sides = cJSON_AddArrayToObject(entry, "shape");
    for (int i = 0; i < shape->rank; i++) cJSON_AddItemToArray(sides, cJSON_CreateNumber((double)shape->sides[i]));
    const double range[] = {(double)self->data_bytes, (double)(self->data_bytes + bytes)};
    cJSON_AddItemToObject(entry, "data_offsets", cJSON_CreateDoubleArray(range, 2));
    self->data_bytes += bytes;
}

char *safetensors_finish(size_t *size, safetensors_layout *self, size_t unit) {
    char *text = allocated(cJSON_PrintUnformatted(self->header));
    cJSON_Delete(self->header);
    *size = roundup(sizeof(uint64_t) + strlen(text), unit);
    const uint64_t length = *size - sizeof(uint64_t);
    char *bytes = memset(allocate(*size), ' ', *size);
    memcpy(mempcpy(bytes, &length, sizeof length), text, strlen(text));
    free(text);
    return bytes;
}
