// Fuzzes the decoders from a file's bytes to its canvas, for each page, and the search for a file's end.
#include "encoder/media/media.h"

#include <stdlib.h>

// Without a path to the programs that decode some formats, only what comes before them is tried.
__attribute__((constructor)) static void hide_programs(void) { setenv("PATH", "/nonexistent", 1); }

// Large images and long documents would only slow the search.
static bool is_small(const media *source) {
    const int parts = media_plan_of(source).parts;
    for (int i = 0; i < parts; i++)
        if (media_part_at(source, i).size.width * media_part_at(source, i).size.height > 1 << 16) return false;
    return parts <= 8;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    image_is_joined(data, size);
    const media_options options = {{4, 16, .levels.kind = size % 2 ? LEVELS_AUTO : LEVELS_STRETCH}, .document.dpi = 1};
    failure why;
    media *source = media_open(&(media_source){.bytes = data, .size = size}, &options, &why);
    for (int i = 0; source && is_small(source) && i < media_plan_of(source).parts; i++) {
        const extent foretold = media_part_at(source, i).canvas;
        canvas pixels;
        if (!media_read(source, &pixels, &why)) break;
        if (pixels.width != foretold.width || pixels.height != foretold.height) abort();
        canvas_free(&pixels);
    }
    media_close(source);
    return 0;
}

// libheif does not release dav1d's buffers after some errors.
const char *__lsan_default_suppressions(void) { return "leak:libdav1d\n"; }
