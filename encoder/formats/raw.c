// The values alone, little-endian.
#include "encoder/formats/format.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "values are written as they lie in memory");

const format raw_format = {.name = "raw", .extensions = {".f32", ".raw", ".bin"}, .rows = output_binary_rows};
