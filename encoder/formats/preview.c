// What a terminal gets in place of millions of numbers.
#include "encoder/formats/format.h"

#include "base/messages.h"
#include "base/staged_file.h"

enum { SHOWN_ROWS = 3, SHOWN_COLUMNS = 6 };

static bool begin(output *out, failure *why) {
    (void)why;
    const description *what = out->what;
    size_t shape[3];
    print_harmless(stdout, what->path);
    printf(": %dx%d, grid %dx%dx%d, shape", what->width, what->height, what->grid[0], what->grid[1], what->grid[2]);
    for (int i = 0, count = stored_shape(shape, what, out->how); i < count; i++)
        printf("%s%zu", i ? ", " : " [", shape[i]);
    puts("]");
    return true;
}

static bool rows(output *out, const void *values, size_t count, failure *why) {
    const value_type type = out->how->form.type;
    for (size_t row = 0; row < count && out->rows + row < SHOWN_ROWS; row++) {
        float shown[SHOWN_COLUMNS];
        values_widen(shown, (const char *)values + values_bytes(type, row * out->what->columns), type, SHOWN_COLUMNS);
        for (int i = 0; i < SHOWN_COLUMNS; i++) printf("%11.5f", shown[i]);
        puts(" ...");
    }
    return fflush(stdout) == 0 || fail_to_write(why, out->name);
}

const format preview_format = {.name = "preview", .is_text = true, .begin = begin, .rows = rows};
