// NumPy's .npy, versions 1 to 3: a magic word, the length of a Python dictionary, the dictionary, and the values.
#include "encoder/formats/array.h"

#include <stdio.h>
#include <stdlib.h>

enum { VERSION_AT = 6, LENGTH_AT = 8 };

// The text of a key's value, up to the end of the dictionary; empty if there is none.
static const char *value_of(const char *dictionary, const char *key) {
    const char *found = strstr(dictionary, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static bool read_shape(tensor_shape *shape, const char *text) {
    if (*text++ != '(') return false;
    for (char *end; text += strspn(text, ", L"), *text != ')'; text = end) {
        const long side = strtol(text, &end, 10);
        if (end == text || side < 0 || shape->rank == MAX_RANK) return false;
        shape->sides[shape->rank++] = side;
    }
    return true;
}

bool npy_read(stored_array *out, span file, failure *why) {
    const size_t length_bytes = span_little(file, VERSION_AT, 1) == 1 ? 2 : 4;
    const size_t length = span_little(file, LENGTH_AT, length_bytes), start = LENGTH_AT + length_bytes;
    if (start + length > file.size) return fail(why, "the file is cut short, within its header");
    char dictionary[512] = {0};
    memcpy(dictionary, file.data + start, length < sizeof dictionary ? length : sizeof dictionary - 1);

    const char *type = value_of(dictionary, "descr");
    char order[2], digit[2];
    if (sscanf(type, "%1[<>=]f%1[248]", order, digit) != 2)
        return fail(why, "its type is %.*s, not float16, float32 or float64; save it after .astype('float32')",
                    (int)strcspn(type, "'\""), type);
    const size_t size = *digit - '0';
    out->type = size == 2 ? TYPE_F16 : TYPE_F32;
    out->is_double = size == 8;
    out->big_endian = *order == '>';
    out->column_major = strncmp(value_of(dictionary, "fortran_order"), "True", 4) == 0;
    if (!read_shape(&out->shape, value_of(dictionary, "shape"))) return fail(why, "its header has no valid shape");

    const span values = span_from(file, start + length);
    const size_t expected = shape_count(&out->shape) * size;
    out->values = values.data;
    return values.size == expected ||
           fail(why, "it has %zu bytes of values, but its shape needs %zu; %s", values.size, expected,
                values.size < expected ? "it is cut short" : "save one array a file");
}
