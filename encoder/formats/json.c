// JSON lines: the record, and then `embedding`, whose numbers are formatted on all cores.
#include "encoder/formats/format.h"

#include "base/allocate.h"

#include <math.h>
#include <stb/stb_sprintf.h>
#include <string.h>
#include <sys/param.h>

enum {
    NUMBER_BYTES = 16, // "-1.23456789e-38,"
    CHUNK_ROWS = 8,    // about 400 kB of text, which stays in a core's cache until it is written
    CHUNK_BYTES = CHUNK_ROWS * (OUT_WIDTH * NUMBER_BYTES + 8),
};

static char *header(size_t *size, const description *what, const encode_settings *settings) {
    char *record = json_line(json_of_record(what, settings));
    char *opening = format_text("%.*s,\"embedding\":[", (int)(strlen(record) - strlen("}\n")), record);
    free(record);
    *size = strlen(opening);
    return opening;
}

// Nine digits give the same float32 back, even to a reader that goes through a double.
static char *print_number(char *text, float value) {
    if (value == 0) return stpcpy(text, signbit(value) ? "-0.0" : "0.0");
    return text + stbsp_sprintf(text, "%.9g", value);
}

// `line` counts the innermost arrays from the first of `values`, so with --streams a row is several lines.
static char *print_line(char *text, const output *out, const void *values, size_t line) {
    const int streams = out->settings->streams, columns = out->what->columns;
    const size_t row = line / MAX(streams, 1), copy = line % MAX(streams, 1);
    const value_type type = out->settings->request.form.type;
    float wide[OUT_WIDTH];
    values_widen(wide, (const char *)values + values_bytes(type, row * columns), type, columns);
    if (out->rows + line > 0) *text++ = ',';
    if (streams && copy == 0) *text++ = '[';
    for (int i = 0; i < columns; i++) {
        *text++ = i ? ',' : '[';
        text = print_number(text, wide[i]);
    }
    *text++ = ']';
    if (streams && copy + 1 == (size_t)streams) *text++ = ']';
    return text;
}

static bool rows(output *out, const void *values, size_t count, failure *why) {
    const size_t lines = count * MAX(out->settings->streams, 1);
    _Atomic bool written = true;
#pragma omp parallel if (lines > CHUNK_ROWS)
    {
        char *text = allocated(malloc(CHUNK_BYTES));
#pragma omp for ordered schedule(dynamic)
        for (size_t first = 0; first < lines; first += CHUNK_ROWS) {
            char *end = text;
            for (size_t line = first; written && line < MIN(first + CHUNK_ROWS, lines); line++)
                end = print_line(end, out, values, line);
#pragma omp ordered
            written = written && output_bytes(out, text, end - text, why);
        }
        free(text);
    }
    return written;
}

// What has gone down a pipe cannot be taken back, so a line ends with the damage found on the way, or with its cause if
// it breaks off.
static bool end(output *out, const char *error, failure *why) {
    if (!error && !out->what->damage) return output_bytes(out, "]}\n", 3, why);
    cJSON *object = cJSON_CreateObject();
    json_add_name(object, error ? "error" : "damage", error ? error : out->what->damage);
    char *cause = json_line(object);
    const bool written = output_bytes(out, "],", 2, why) && output_bytes(out, cause + 1, strlen(cause + 1), why);
    free(cause);
    return written;
}

const format json_format = {
    .name = "json",
    .extensions = {".json", ".jsonl"},
    .signature = "{\"path\":",
    .is_text = true,
    .has_record = true,
    .header = header,
    .rows = rows,
    .end = end,
};
