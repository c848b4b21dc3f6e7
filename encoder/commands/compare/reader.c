#include "encoder/commands/compare/reader.h"

#include "base/allocate.h"
#include "base/option.h"

#include <fcntl.h>
#include <unistd.h>

static bool read_or_map(contents *file, const char *path, failure *why) {
    const size_t no_limit = SIZE_MAX / 2;
    if (!strcmp(path, "-")) return contents_read(file, STDIN_FILENO, 0, no_limit, why);
    struct stat status;
    if (stat(path, &status) || !S_ISFIFO(status.st_mode)) return contents_map(file, path, why);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return fail(why, "%m");
    const bool read = contents_read(file, descriptor, 0, no_limit, why);
    close(descriptor);
    return read;
}

bool reader_open(reader *self, failure *why) {
    const char *path = self->listed->path;
    if (self->listed->failed)
        return fail(why, "%s has values left from an earlier run: its manifest says that %s has since failed", path,
                    self->listed->failed);
    if (!read_or_map(&self->bytes, path, why)) return fail(why, "%s: %s", path, why->text);
    self->rest = (span){self->bytes.bytes, self->bytes.size};
    return true;
}

// What the file itself records comes before what its manifest does.
bool reader_next(reader *self, stored_array *out, failure *why) {
    const listed_file *listed = self->listed;
    value_type raw_type = self->raw_type;
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(listed->settings, "dtype"));
    if (type) parse_choice(&(option){.value = "f32|f16|bf16", .target = &raw_type}, type, &(failure){0});
    if (!array_read(out, &self->rest, listed->path, raw_type, why)) return fail(why, "%s: %s", listed->path, why->text);
    // In a matrix, these are rows that a run has not published yet.
    if (out->trailing_bytes && !listed->is_matrix)
        return fail(why, "%s: %zu bytes follow its values; save one array a file", listed->path, out->trailing_bytes);
    if (out->record->child) return true;
    if (listed->settings) {
        cJSON_Delete(out->record);
        out->record = allocated(cJSON_Duplicate(listed->settings, true));
    }
    if (listed->precision) {
        cJSON_DeleteItemFromObjectCaseSensitive(out->record, "precision");
        cJSON_AddItemToObject(out->record, "precision", cJSON_Duplicate(listed->precision, true));
    }
    cJSON_AddItemToObject(out->record, "grid_thw", cJSON_Duplicate(listed->grid, true));
    return true;
}

bool reader_close(reader *self, failure *why) {
    const bool intact = contents_are_intact(&self->bytes, why) || fail(why, "%s: %s", self->listed->path, why->text);
    contents_free(&self->bytes);
    return intact;
}
