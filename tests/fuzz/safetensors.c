// Fuzzes the safetensors reader. An input is tried as a whole file, and as a header with its length and some data
// added.
#include "tests/fuzz/container.h"

#include <string.h>

enum { DATA_BYTES = 8192 };

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    uint8_t *file = calloc(8 + size + DATA_BYTES, 1);
    memcpy(file, &(uint64_t){size}, 8);
    memcpy(file + 8, input, size);
    if (!container_is_handled(input, size) || !container_is_handled(file, 8 + size + DATA_BYTES)) abort();
    free(file);
    return 0;
}
