#include "weights/container.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

// A damaged shape must not overflow; no file comes near this.
#define MAX_VALUES ((uint64_t)1 << 56)

static bool opens_with(const uint8_t *file, size_t size, const char *text) {
    return size >= strlen(text) && memcmp(file, text, strlen(text)) == 0;
}

static bool parse_header(container *self, const uint8_t *file, size_t size, failure *why) {
    if (size == 0) return fail(why, "the file is empty; " DOWNLOAD_AGAIN);
    if (opens_with(file, size, GGUF_MAGIC)) return gguf_parse(self, file, size, why);
    if (opens_with(file, size, "version https://git-lfs"))
        return fail(why, "this is a Git LFS pointer, not the weights; run `git lfs pull --include` with its name, or "
                         "`glmvis pull`");
    if (opens_with(file, size, "PK\3\4"))
        return fail(why, "this is a zip archive, such as PyTorch's .bin and .pt files; glmvis reads safetensors and "
                         "GGUF, which `glmvis pull` fetches");
    if (size > 8 && file[8] == '{' && file[7] == 0) return safetensors_parse(self, file, size, why);
    if (opens_with(file, size, "<"))
        return fail(why, "this is a web page, not weights; download the file itself, or run `glmvis pull`");
    return fail(why, "this is neither a safetensors nor a GGUF file; `glmvis pull` fetches the weights");
}

bool stored_bytes_needed(uint64_t *out, const stored_tensor *stored) {
    const tensor_shape *shape = &stored->shape;
    uint64_t values = 1;
    for (int i = 0; i < shape->rank; i++)
        if (shape->sides[i] < 0 || __builtin_mul_overflow(values, shape->sides[i], &values) || values > MAX_VALUES)
            return false;
    *out = values_bytes(stored->type, values);
    return stored->type != TYPE_Q8_0 || (shape->rank > 0 && shape->sides[shape->rank - 1] % Q8_VALUES == 0);
}

static int by_place(const void *left, const void *right) {
    const stored_tensor *a = left, *b = right;
    if (a->offset != b->offset) return a->offset < b->offset ? -1 : 1;
    return (a->bytes > b->bytes) - (a->bytes < b->bytes);
}

bool container_parse(container *self, const uint8_t *file, size_t size, failure *why) {
    *self = (container){0};
    if (!parse_header(self, file, size, why)) return false;
    if (self->count) qsort(self->tensors, self->count, sizeof *self->tensors, by_place);
    const uint64_t header_bytes = self->data - file;
    uint64_t end = 0;
    for (const stored_tensor *stored = self->tensors; stored != self->tensors + self->count; stored++) {
        uint64_t needed;
        if (stored->readable && !(stored_bytes_needed(&needed, stored) && needed == stored->bytes))
            return fail(why, "the header is damaged: the size of %s does not fit its shape; " DOWNLOAD_AGAIN,
                        stored->name);
        if (stored->offset < end || stored->offset > MAX_VALUES || stored->bytes > MAX_VALUES)
            return fail(why, "the header is damaged: the offset of %s is wrong; " DOWNLOAD_AGAIN, stored->name);
        end = stored->offset + stored->bytes;
    }
    if (header_bytes + end > size)
        return fail(why, "the file is cut short, at %zu of %" PRIu64 " bytes; " DOWNLOAD_AGAIN, size,
                    header_bytes + end);
    return true;
}

void container_free(container *self) {
    free(self->tensors);
    cJSON_Delete(self->metadata);
    *self = (container){0};
}
