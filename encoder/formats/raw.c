// The values alone, little-endian.
#include "encoder/formats/array.h"
#include "encoder/formats/format.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are written as they lie in memory");

const format raw_format = {.name = "raw", .extensions = {".f32", ".raw", ".bin"}, .rows = output_binary_rows};

bool raw_read(stored_array *out, span file, value_type type, failure *why) {
    const size_t value_bytes = values_bytes(type, 1);
    out->values = file.data;
    out->type = type;
    out->is_raw = true;
    out->shape = (tensor_shape){1, {(int64_t)(file.size / value_bytes)}};
    return file.size % value_bytes == 0 ||
           fail(why, "%zu bytes are not a whole number of %zu-byte values; is it cut short?", file.size, value_bytes);
}
