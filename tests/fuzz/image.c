// Fuzzes the decoders from a file's bytes to its canvas.
#include "encoder/media/image/image.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const image_options options = {4, 16, .background = BACKGROUND_AUTO};
    image_plan inspected, loaded;
    canvas pixels;
    failure why;
    // Large images would only slow the search.
    if (!image_inspect(&inspected, data, size, &options, &why) || inspected.width * inspected.height > 1 << 16)
        return 0;
    if (!image_load(&pixels, &loaded, data, size, &options, &why)) return 0;
    if (loaded.canvas_width != inspected.canvas_width || loaded.canvas_height != inspected.canvas_height) abort();
    canvas_free(&pixels);
    return 0;
}

// libheif does not release dav1d's buffers after some errors.
const char *__lsan_default_suppressions(void) { return "leak:libdav1d\n"; }
