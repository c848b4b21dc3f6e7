// NumPy's format, version 1.0: a signature, the length of a Python dictionary, the dictionary, and the values.
#include "encoder/formats/format.h"

#include <stdio.h>
#include <string.h>

enum { SIGNATURE_BYTES = 10, HEADER_BYTES = 128 };

static bool begin(output *out, failure *why) {
    char header[HEADER_BYTES] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, HEADER_BYTES - SIGNATURE_BYTES, 0};
    size_t shape[3];
    int at = SIGNATURE_BYTES;
    at += snprintf(header + at, sizeof header - at, "{'descr': '<f%zu', 'fortran_order': False, 'shape': (",
                   values_bytes(out->how->form.type, 1));
    for (int i = 0, count = stored_shape(shape, out->what, out->how); i < count; i++)
        at += snprintf(header + at, sizeof header - at, "%zu%s", shape[i], i + 1 < count ? ", " : "), }");
    memset(header + at, ' ', sizeof header - at);
    header[HEADER_BYTES - 1] = '\n';
    return output_bytes(out, header, sizeof header, why);
}

const format npy_format = {
    .name = "npy",
    .extensions = {".npy"},
    .matrix_header_bytes = HEADER_BYTES,
    .begin = begin,
    .rows = output_binary_rows,
};
