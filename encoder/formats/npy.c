// NumPy's format: a signature, a version, the length of a Python dictionary, the dictionary, and the values.
// glmvis writes version 1, and reads versions 1 to 3.
#include "base/allocate.h"
#include "encoder/formats/array.h"
#include "encoder/formats/format.h"

enum { VERSION_AT = 6, LENGTH_AT = 8, DICTIONARY_AT = 10 };

void npy_header(char header[NPY_HEADER_BYTES], const char *type, const size_t *shape, int dimensions) {
    const char opening[] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, NPY_HEADER_BYTES - DICTIONARY_AT, 0};
    memcpy(header, opening, sizeof opening);
    int at = DICTIONARY_AT;
    at += snprintf(header + at, NPY_HEADER_BYTES - at, "{'descr': '%s', 'fortran_order': False, 'shape': (", type);
    for (int i = 0; i < dimensions; i++)
        at += snprintf(header + at, NPY_HEADER_BYTES - at, "%zu%s", shape[i], i + 1 < dimensions ? ", " : "), }");
    memset(header + at, ' ', NPY_HEADER_BYTES - at);
    header[NPY_HEADER_BYTES - 1] = '\n';
}

static char *header(size_t *size, const description *what, const encode_settings *settings) {
    size_t shape[3];
    const int dimensions = stored_shape(shape, what, settings);
    *size = NPY_HEADER_BYTES;
    char *bytes = allocate(*size);
    npy_header(bytes, settings->request.form.type == TYPE_F32 ? "<f4" : "<f2", shape, dimensions);
    return bytes;
}

static void read_matrix_size(description *whole, const char *header) {
    const char *shape = strchr(header + DICTIONARY_AT, '(');
    whole->rows = shape ? strtoull(shape + 1, NULL, 10) : 0;
}

const format npy_format = {
    .name = "npy",
    .extensions = {".npy"},
    .signature = "\x93NUMPY",
    .grows_in_place = true,
    .matrix_header_bytes = NPY_HEADER_BYTES,
    .read_matrix_size = read_matrix_size,
    .header = header,
    .rows = output_binary_rows,
};

// The text of a key's value, up to the end of the dictionary; empty if there is none.
static const char *value_of(const char *dictionary, const char *key) {
    const char *found = strstr(dictionary, key);
    return found ? found + strlen(key) + strspn(found + strlen(key), "'\": ") : "";
}

static bool read_shape(tensor_shape *shape, const char *text) {
    if (*text++ != '(') return false;
    text += strspn(text, " ");
    for (char *end; *text != ')'; text = end + strspn(end, ", L")) {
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
    if (values.size < expected)
        return fail(why, "it has %zu bytes of values, but its shape needs %zu; it is cut short", values.size, expected);
    out->trailing_bytes = values.size - expected;
    return true;
}
