// Tells a stored embedding's format, and gives its values.
#include "encoder/formats/array.h"

#include "base/allocate.h"
#include "encoder/formats/format.h"
#include "encoder/version.h"

size_t shape_count(const tensor_shape *shape) {
    size_t count = 1;
    for (int i = 0; i < shape->rank; i++)
        if (__builtin_mul_overflow(count, shape->sides[i], &count) || count >> 56) return 0;
    return count;
}

static bool read_by_format(stored_array *out, span *rest, const char *path, value_type raw_type, failure *why) {
    const span file = *rest;
    const format *named = format_of_path(path);
    *rest = span_from(file, file.size);
    if (file.size == 0) return fail(why, "the file is empty");
    if (SPAN_HAS(file, 0, "version https://git-lfs")) return fail(why, "this is a Git LFS pointer; run `git lfs pull`");
    if (SPAN_HAS(file, 0, "PK\3\4"))
        return fail(why, "this is a zip archive, such as .npz or .pt; save the array with numpy.save");
    if (SPAN_HAS(file, 0, "\x93NUMPY")) return npy_read(out, file, why);
    if (is_safetensors(file)) return safetensors_read(out, file, why);
    if (named == &json_format || SPAN_HAS(file, 0, "{\"path\":")) {
        *rest = file;
        return json_read(out, rest, why);
    }
    if (named == &raw_format) return raw_read(out, file, raw_type, why);
    if (named) return fail(why, "this is not a %s file; if it holds bare values, name it .raw", named->name);
    return fail(why, "this is not an embedding in npy, safetensors or JSON. Make one of an image with `glmvis encode`; "
                     "name a file of bare values .raw");
}

bool array_read(stored_array *out, span *rest, const char *path, value_type raw_type, failure *why) {
    *out = (stored_array){.record = allocated(cJSON_CreateObject())};
    return read_by_format(out, rest, path, raw_type, why) && array_complete(out, why);
}

bool array_complete(stored_array *out, failure *why) {
    if (cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(out->record, "format_version")) > FORMAT_VERSION)
        return fail(why, "a later release of glmvis wrote it; use that release");
    out->count = shape_count(&out->shape);
    return out->count > 0 || fail(why, "it holds no values");
}

void array_free(stored_array *self) {
    cJSON_Delete(self->record);
    free(self->parsed);
    *self = (stored_array){0};
}

// Where a column-major file keeps the value with this row-major index.
static size_t column_major_index(const tensor_shape *shape, size_t index) {
    size_t place = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        place = place * shape->sides[axis] + index % shape->sides[axis];
        index /= shape->sides[axis];
    }
    return place;
}

void array_values(double *out, const stored_array *self, size_t first, size_t count) {
    const size_t size = self->is_double ? sizeof *out : values_bytes(self->type, 1);
    const uint8_t *in = self->values + first * size;
    uint8_t gathered[ARRAY_CHUNK * sizeof *out];
    if (self->column_major || self->big_endian) {
        for (size_t i = 0; i < count; i++) {
            const size_t index = self->column_major ? column_major_index(&self->shape, first + i) : first + i;
            for (size_t byte = 0; byte < size; byte++)
                gathered[i * size + byte] = self->values[index * size + (self->big_endian ? size - 1 - byte : byte)];
        }
        in = gathered;
    }
    if (self->is_double) {
        memcpy(out, in, count * size);
        return;
    }
    float wide[ARRAY_CHUNK];
    values_widen(wide, in, self->type, count);
    for (size_t i = 0; i < count; i++) out[i] = wide[i];
}
