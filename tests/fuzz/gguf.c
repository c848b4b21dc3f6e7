// Fuzzes the GGUF reader. An input is what follows the four magic bytes.
#include "tests/fuzz/container.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *input, size_t size) {
    const size_t magic = sizeof GGUF_MAGIC - 1;
    uint8_t *file = malloc(magic + size);
    memcpy(file, GGUF_MAGIC, magic);
    memcpy(file + magic, input, size);
    if (!container_is_handled(file, magic + size)) abort();
    free(file);
    return 0;
}
