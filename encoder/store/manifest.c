#include "encoder/store/manifest.h"

#include "base/allocate.h"
#include "base/staged_file.h"
#include "encoder/version.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

static const cJSON *field(const cJSON *object, const char *key) {
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

static const char *text_field(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(field(object, key));
    return text ? text : "";
}

// -1 unless it is there and a double holds it exactly.
static int64_t count_field(const cJSON *object, const char *key) {
    const double value = cJSON_GetNumberValue(field(object, key));
    return value >= 0 && value <= 0x1p53 ? (int64_t)value : -1;
}

// Nanoseconds are stored as text, since most readers of JSON would round such a number.
static void add_time(cJSON *object, const char *key, int64_t nanoseconds) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, nanoseconds);
    cJSON_AddStringToObject(object, key, text);
}

bool manifest_entry_parse(manifest_entry *entry, const char *text, line_place place) {
    cJSON *json = cJSON_ParseWithLength(text, place.length);
    *entry = (manifest_entry){
        .json = json,
        .place = place,
        .name = json_get_name(json, "name"),
        .source = json_get_name(json, "source"),
        .done = !strcmp(text_field(json, "outcome"), "done"),
        .seen = {count_field(json, "source_bytes"), strtoll(text_field(json, "modified_ns"), NULL, 10)},
        .written_ns = strtoll(text_field(json, "written_ns"), NULL, 10),
        .bytes = count_field(json, "bytes"),
        .row = count_field(json, "row"),
        .checksum = strtoull(text_field(json, "checksum"), NULL, 16),
    };
    char *contained = entry->name ? contained_name(entry->name) : NULL;
    const bool valid = contained && *contained && !strcmp(contained, entry->name) && entry->source;
    free(contained);
    if (!valid) manifest_entry_free(entry);
    return valid;
}

void manifest_entry_free(manifest_entry *entry) {
    cJSON_Delete(entry->json), free(entry->name), free(entry->source);
    memset(entry, 0, sizeof *entry);
}

cJSON *manifest_header(const format *kind, const settings *how) {
    cJSON *header = cJSON_CreateObject();
    cJSON_AddStringToObject(header, "glmvis", "manifest");
    cJSON_AddStringToObject(header, "format", kind->name);
    json_add_settings(header, how);
    return header;
}

cJSON *manifest_line(const input *item, const description *what, const char *error, const settings *how) {
    cJSON *line = cJSON_CreateObject();
    json_add_name(line, "name", item->name);
    cJSON_AddStringToObject(line, "outcome", error ? "failed" : "done");
    if (error) {
        json_add_name(line, "path", item->path);
        json_add_name(line, "error", error);
    } else {
        json_add_description(line, what, how);
        if (what->times) json_add_sampling(cJSON_AddObjectToObject(line, "video"), &how->video);
    }
    char *source = input_source(item);
    json_add_name(line, "source", source);
    free(source);
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    cJSON_AddNumberToObject(line, "source_bytes", (double)item->seen.size);
    add_time(line, "modified_ns", item->seen.modified_ns);
    add_time(line, "written_ns", now.tv_sec * 1000000000LL + now.tv_nsec);
    return line;
}

bool settings_agree(const cJSON *found, const cJSON *wanted, failure *why) {
    why->text[0] = '\0';
    for (const cJSON *now = wanted->child; now; now = now->next) {
        const cJSON *before = field(found, now->string);
        if (!before || !strcmp(now->string, "format_version") || cJSON_Compare(before, now, true)) continue;
        char *old_value = allocated(cJSON_PrintUnformatted(before)), *value = allocated(cJSON_PrintUnformatted(now));
        fail(why, "%s%s%s was %.40s and is now %s", why->text, why->text[0] ? ", " : "", now->string, old_value, value);
        free(old_value), free(value);
    }
    return !why->text[0];
}

source_state manifest_entry_compare(const manifest_entry *entry, const input *item) {
    // If the entry's file is gone, the inputs have been moved, and their results still stand.
    char *source = input_source(item);
    struct stat before, after;
    const bool other = strcmp(source, entry->source) != 0 && stat(entry->source, &before) == 0 &&
                       (stat(source, &after) || !same_file(&before, &after));
    free(source);
    if (other) return SOURCE_OTHER;
    stamp now;
    if (!input_stamp(&now, item)) return SOURCE_UNKNOWN;
    return now.size == entry->seen.size && now.modified_ns == entry->seen.modified_ns ? SOURCE_SAME : SOURCE_CHANGED;
}

bool manifest_entry_sampled_alike(const manifest_entry *entry, const settings *how, failure *why) {
    const cJSON *found = field(entry->json, "video");
    if (!found) return true;
    cJSON *wanted = cJSON_CreateObject();
    json_add_sampling(wanted, &how->video);
    const bool alike = settings_agree(found, wanted, why);
    cJSON_Delete(wanted);
    return alike || fail(why, "it was encoded with other settings: %s. Add --overwrite to replace it", why->text);
}

// Returns the length of the next whole line, or 0.
static long next_line(manifest_reader *self) {
    const long length = getline(&self->line, &self->room, self->stream);
    if (length <= 0 || self->line[length - 1] != '\n') return 0;
    self->end += length;
    return length;
}

bool manifest_reader_open(manifest_reader *self, FILE *stream, const char *path, failure *why) {
    *self = (manifest_reader){.stream = stream};
    if (!stream) return fail(why, "%s: %m", path);
    const long length = next_line(self);
    if (ferror(stream)) return fail(why, "%s: %m", path);
    if (ftell(stream) == 0) return true;
    self->header = cJSON_ParseWithLength(self->line, length);
    const int64_t version = count_field(self->header, "format_version");
    if (strcmp(text_field(self->header, "glmvis"), "manifest") != 0 || version < 1)
        return fail(why, "%s is not a manifest that glmvis wrote; move it away, or write elsewhere", path);
    if (version > FORMAT_VERSION) return fail(why, "%s is from a later release of glmvis; use that one", path);
    return true;
}

bool manifest_reader_next(manifest_reader *self, manifest_entry *entry) {
    for (long length; (length = next_line(self)); self->damaged_lines++)
        if (manifest_entry_parse(entry, self->line, (line_place){self->end - length, length})) return true;
    return false;
}

void manifest_reader_close(manifest_reader *self) {
    if (self->stream) fclose(self->stream);
    cJSON_Delete(self->header), free(self->line);
}
