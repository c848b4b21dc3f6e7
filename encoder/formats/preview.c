// What a terminal gets in place of millions of numbers.
#include "encoder/formats/format.h"

#include "base/messages.h"

enum { SHOWN_ROWS = 3, SHOWN_COLUMNS = 6 };

static void print_heading(const description *what, const encode_settings *settings) {
    size_t shape[3];
    print_harmless(stdout, what->path);
    printf(": %dx%d, grid %dx%dx%d, shape", what->width, what->height, what->grid[0], what->grid[1], what->grid[2]);
    for (int i = 0, count = stored_shape(shape, what, settings); i < count; i++)
        printf("%s%zu", i ? ", " : " [", shape[i]);
    puts("]");
}

static bool rows(output *out, const void *values, size_t count, failure *why) {
    const value_type type = out->settings->request.form.type;
    if (out->rows == 0) print_heading(out->what, out->settings);
    for (size_t row = 0; row < count && out->rows + row < SHOWN_ROWS; row++) {
        float shown[SHOWN_COLUMNS];
        values_widen(shown, (const char *)values + values_bytes(type, row * out->what->columns), type, SHOWN_COLUMNS);
        for (int i = 0; i < SHOWN_COLUMNS; i++) printf("%11.5f", shown[i]);
        puts(" ...");
    }
    return fflush(stdout) == 0 || fail_to_write(why, out->name);
}

const format preview_format = {.name = "preview", .is_text = true, .rows = rows};
