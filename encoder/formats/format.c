// The table of formats, and what they share.
#include "encoder/formats/format.h"

#include "base/staged_file.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

static const format *const formats[] = {&json_format, &raw_format, &npy_format, &safetensors_format, NULL};

const format *format_named(const char *name) {
    for (const format *const *kind = formats; *kind; kind++)
        if (!strcmp(name, (*kind)->name)) return *kind;
    return NULL;
}

const format *format_of_path(const char *path) {
    const char *ending = strrchr(path, '.');
    for (const format *const *kind = formats; ending && *kind; kind++)
        for (const char *const *extension = (*kind)->extensions; *extension; extension++)
            if (!strcasecmp(ending, *extension)) return *kind;
    return NULL;
}

const char *format_extension(const format *kind, value_type type) {
    return kind == &raw_format && type != TYPE_F32 ? ".raw" : kind->extensions[0];
}

bool output_begin(output *out, failure *why) { return !out->kind->begin || out->kind->begin(out, why); }

bool output_rows(output *out, const void *values, size_t count, failure *why) {
    const bool written = out->kind->rows(out, values, count, why);
    out->rows += count;
    return written;
}

bool output_end(output *out, const char *error, failure *why) {
    return !out->kind->end || out->kind->end(out, error, why);
}

bool output_grid(output *out, const int grid[3], failure *why) {
    const int64_t wide[] = {grid[0], grid[1], grid[2]};
    return output_bytes(out, wide, sizeof wide, why);
}

double output_size(const format *kind, const description *what, const settings *how) {
    const double json_number_bytes = 12.5; // nine digits, a point, a comma, and often a sign or a leading zero
    const double bytes = (double)what->rows * (double)stored_row_bytes(how, what->columns);
    return kind->is_text ? bytes / (double)values_bytes(how->form.type, 1) * json_number_bytes : bytes;
}

bool output_bytes(output *out, const void *bytes, size_t size, failure *why) {
    out->bytes += size;
    return write_all(out->descriptor, bytes, size, AT_POSITION, out->name, why);
}

bool output_binary_rows(output *out, const void *values, size_t count, failure *why) {
    const size_t row_bytes = values_bytes(out->how->form.type, out->what->columns), copies = out->how->streams;
    if (copies <= 1) return output_bytes(out, values, count * row_bytes, why);
    char buffer[1 << 18];
    for (size_t next = 0; next < count * copies;) {
        const size_t gathered = MIN(sizeof buffer / row_bytes, count * copies - next);
        for (size_t i = 0; i < gathered; i++, next++)
            memcpy(buffer + i * row_bytes, (const char *)values + next / copies * row_bytes, row_bytes);
        if (!output_bytes(out, buffer, gathered * row_bytes, why)) return false;
    }
    return true;
}
