// What must hold for any bytes given as a weight file. The fuzzers and the property tests share it.
#pragma once
#include "weights/assemble.h"
#include "weights/settings.h"

#include <stdlib.h>

// True if the file is refused with a reason, or if all of its tensors lie within it and apart.
static inline bool container_is_handled(const uint8_t *file, size_t size) {
    failure why = {0};
    container contents;
    const bool parsed = container_parse(&contents, file, size, &why);
    bool sound = parsed ? contents.data >= file && contents.data <= file + size : why.text[0] != '\0';
    const uint64_t room = parsed ? (uint64_t)(file + size - contents.data) : 0;
    for (uint64_t i = 0, end = 0; parsed && i < contents.count; i++) {
        const stored_tensor *stored = &contents.tensors[i];
        sound &= stored->offset >= end && stored->offset <= room && stored->bytes <= room - stored->offset;
        end = stored->offset + stored->bytes;
    }
    if (parsed) { // the next readers of the same header, for the sanitizers to watch
        if (contents.is_gguf) settings_check_gguf(contents.metadata, &(stated_settings){0}, &why);
        assembly *parts = calloc(1, sizeof *parts);
        if (assembly_add(parts, &contents, "file", &why)) sound &= assembly_missing(parts, 1) != NULL;
        free(parts);
    }
    safetensors_lacks_tower(file, size);
    container_free(&contents);
    return sound;
}
