#include "encoder/store/manifest.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/paths.h"
#include "base/sorted_map.h"
#include "encoder/version.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

static const char header_opening[] = "{\"glmvis\":\"manifest\"";

// Rises when a release takes other pixels or times from some input. Release 0.1.0 recorded none.
enum { READER_VERSION = 2 };

// A line is asked for twenty keys, and the first letter rules out most of its own.
static const cJSON *field(const cJSON *object, const char *key) {
    const cJSON *next = object ? object->child : NULL;
    while (next && !(next->string && *next->string == *key && !strcmp(next->string, key))) next = next->next;
    return next;
}

static const char *text_field(const cJSON *object, const char *key) {
    const char *text = cJSON_GetStringValue(field(object, key));
    return text ? text : "";
}

// -1 unless it is a number that a double holds exactly.
static int64_t count_of(const cJSON *number) {
    const double value = cJSON_GetNumberValue(number);
    return value >= 0 && value <= 0x1p53 ? (int64_t)value : -1;
}

static int64_t count_field(const cJSON *object, const char *key) { return count_of(field(object, key)); }
static int small_count(const cJSON *array, int index) {
    return (int)MIN(count_of(cJSON_GetArrayItem(array, index)), INT_MAX);
}
static uint64_t checksum_field(const cJSON *object, const char *key) {
    return strtoull(text_field(object, key), NULL, 16);
}

static membership read_membership(const cJSON *archive) {
    if (!archive) return (membership){0};
    const cJSON *share = field(archive, "shard");
    return (membership){count_field(archive, "index"), count_field(archive, "images"), count_field(archive, "bytes"),
                        share ? (shard){small_count(share, 0), small_count(share, 1)} : (shard){0}};
}

// A member's path is ARCHIVE/MEMBER. Any other input's ends as its source does.
static char *member_in_path(const char *path, const char *source) {
    const char *archive = basename(source);
    const size_t length = strlen(archive);
    if (!strchr(archive, '.') || !strcmp(basename(path), archive)) return NULL;
    for (const char *found = path; (found = strstr(found, archive)); found++)
        if ((found == path || found[-1] == '/') && found[length] == '/' && image_has_extension(found))
            return copy_text(found + length + 1);
    return NULL;
}

static bool is_contained(const char *name) {
    char *contained = name ? contained_name(name) : NULL;
    const bool is = contained && *contained && !strcmp(contained, name);
    free(contained);
    return is;
}

bool manifest_entry_parse(manifest_entry *entry, const char *text, line_place place) {
    cJSON *json = cJSON_ParseWithLength(text, place.length);
    const cJSON *grid = field(json, "grid_thw"), *archive = field(json, "archive");
    *entry = (manifest_entry){
        .json = json,
        .place = place,
        .name = json_get_name(json, "name"),
        .path = json_get_name(json, "path"),
        .source = json_get_name(json, "source"),
        .member = archive ? json_get_name(archive, "member") : NULL,
        .is_stream = field(json, "stream"),
        .is_video = field(json, "video"),
        .is_unchecked = count_field(json, "reader") < READER_VERSION,
        .is_unflushed = field(json, "unflushed"),
        .has_own_settings = field(json, "video") || field(json, "levels") || field(json, "dpi"),
        .failed = strcmp(text_field(json, "outcome"), "done") != 0,
        .seen = {count_field(json, "source_bytes"), strtoll(text_field(json, "modified_ns"), NULL, 10)},
        .source_checksum = checksum_field(json, "source_checksum"),
        .within = read_membership(archive),
        .written_ns = strtoll(text_field(json, "written_ns"), NULL, 10),
        .checksum = checksum_field(json, "checksum"),
        .seal = checksum_field(json, "seal"),
        .bytes = count_field(json, "bytes"),
        .row = count_field(json, "row"),
        .rows = count_of(cJSON_GetArrayItem(field(json, "shape"), 0)),
        .occurrence = (int)MIN(MAX(count_field(json, "occurrence"), 0), INT_MAX / 2),
        .grid = {small_count(grid, 0), small_count(grid, 1), small_count(grid, 2)},
    };
    entry->has_result = entry->bytes >= 0 || entry->row >= 0;
    // Zeros in place of a line's end would join it to a later line, which the parser would not look at.
    const bool valid = is_contained(entry->name) && entry->path && entry->source && !memchr(text, 0, place.length);
    if (valid && !entry->member && field(json, "page")) entry->member = copy_text(basename(entry->path));
    if (valid && !entry->member) entry->member = member_in_path(entry->path, entry->source);
    if (!valid) manifest_entry_free(entry);
    return valid;
}

void manifest_entry_free(manifest_entry *entry) {
    cJSON_Delete(entry->json);
    free(entry->name);
    free(entry->path);
    free(entry->source);
    free(entry->member);
    memset(entry, 0, sizeof *entry);
}

cJSON *manifest_header(const format *kind, const encode_settings *settings) {
    cJSON *header = cJSON_CreateObject();
    cJSON_AddStringToObject(header, "glmvis", "manifest");
    cJSON_AddStringToObject(header, "format", kind->name);
    json_add_settings(header, settings);
    return header;
}

void manifest_set_count(cJSON *line, const char *key, int64_t count) {
    cJSON_DeleteItemFromObjectCaseSensitive(line, key);
    json_add_count(line, key, count);
}

void manifest_set_checksum(cJSON *line, const char *key, uint64_t checksum) {
    cJSON_DeleteItemFromObjectCaseSensitive(line, key);
    cJSON_AddStringToObject(line, key, key_of(checksum).text);
}

bool manifest_seal(int descriptor, line_place place, uint64_t seal, const char *path, failure *why) {
    const number_key digits = key_of(seal);
    const long offset = place.offset + place.length - (long)(strlen(digits.text) + strlen("\"}\n"));
    return write_all(descriptor, digits.text, strlen(digits.text), offset, path, why);
}

bool manifest_read_seal(uint64_t *seal, const char *line) {
    static const char key[] = "\"seal\":\"";
    const char *found = strstr(line, key);
    if (!found) return false;
    char *end;
    *seal = strtoull(found + strlen(key), &end, 16);
    return end == found + strlen(key) + strlen(key_of(0).text) && !strcmp(end, "\"}\n");
}

// Nanoseconds are stored as text, since most readers of JSON would round such a number.
static void add_time(cJSON *object, const char *key, int64_t time) {
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, time);
    cJSON_AddStringToObject(object, key, text);
}

static void add_membership(cJSON *line, const input *item) {
    const membership *within = &item->within;
    cJSON *archive = cJSON_AddObjectToObject(line, "archive");
    json_add_name(archive, "member", input_member_name(item));
    json_add_count(archive, "index", within->index);
    json_add_count(archive, "images", within->count);
    json_add_count(archive, "bytes", within->archive_bytes);
    const int share[] = {within->share.index, within->share.count};
    if (within->share.count) cJSON_AddItemToObject(archive, "shard", cJSON_CreateIntArray(share, 2));
}

static void add_source(cJSON *line, const input *item, uint64_t checksum) {
    char *source = input_source(item);
    json_add_name(line, "source", source);
    free(source);
    if (item->kind == INPUT_MEMBER || (item->archive && !item->page.number)) add_membership(line, item);
    if (item->page.number) json_add_count(line, "page", item->page.number);
    if (item->is_piped) cJSON_AddTrueToObject(line, "stream");
    if (item->occurrence) json_add_count(line, "occurrence", item->occurrence);
    json_add_count(line, "source_bytes", item->seen.size);
    add_time(line, "modified_ns", item->seen.modified_ns);
    if (checksum) manifest_set_checksum(line, "source_checksum", checksum);
    json_add_count(line, "reader", READER_VERSION);
}

static void add_present_time(cJSON *line) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    add_time(line, "written_ns", nanoseconds(now));
}

static cJSON *start_line(const char *name, const char *error) {
    cJSON *line = cJSON_CreateObject();
    json_add_name(line, "name", name);
    cJSON_AddStringToObject(line, "outcome", error ? "failed" : "done");
    if (error) json_add_name(line, "error", error);
    return line;
}

cJSON *manifest_line(const input *item, const description *what, const char *error, const encode_settings *settings) {
    cJSON *line = start_line(item->name, error);
    if (what) {
        json_add_description(line, what, settings);
        if (what->is_video) json_add_sampling(cJSON_AddObjectToObject(line, "video"), &settings->request.media.video);
        json_add_own_settings(line, what, settings);
        if (settings->fingerprint && what->arithmetic != settings->arithmetic)
            cJSON_AddStringToObject(line, "precision", precision_name(what->arithmetic));
    } else {
        json_add_name(line, "path", item->path);
    }
    add_source(line, item, item->checksum);
    add_present_time(line);
    return line;
}

static bool is_among(const char *key, const char *const *names) {
    for (; *names; names++)
        if (!strcmp(key, *names)) return true;
    return false;
}

static void note_as_stored(cJSON *line) { cJSON_AddTrueToObject(cJSON_GetObjectItem(line, "video"), "as_stored"); }

cJSON *manifest_line_checked(const manifest_entry *entry, bool as_stored) {
    cJSON *line = manifest_line_amended(entry, NULL, NULL);
    if (as_stored) note_as_stored(line);
    manifest_set_count(line, "reader", READER_VERSION);
    if (entry->seal) manifest_set_checksum(line, "seal", entry->seal); // it has to come last
    return line;
}

cJSON *manifest_line_amended(const manifest_entry *entry, const input *item, const char *error) {
    static const char *const outcome_keys[] = {"name",      "name_hex",   "outcome", "error",
                                               "error_hex", "written_ns", "seal",    NULL};
    static const char *const source_keys[] = {
        "path",         "path_hex",    "source",          "source_hex", "archive", "stream", "occurrence",
        "source_bytes", "modified_ns", "source_checksum", "page",       "reader",  NULL};
    cJSON *line = start_line(item ? item->name : entry->name, error);
    if (item) json_add_name(line, "path", item->path);
    for (const cJSON *old = entry->json->child; old; old = old->next)
        if (!is_among(old->string, outcome_keys) && !(item && is_among(old->string, source_keys)))
            cJSON_AddItemToObject(line, old->string, cJSON_Duplicate(old, true));
    if (item) add_source(line, item, entry->source_checksum);
    if (item && item->keeps_as_stored) note_as_stored(line);
    add_present_time(line);
    if (entry->seal) manifest_set_checksum(line, "seal", entry->seal);
    return line;
}

static void note_difference(const char *key, const cJSON *before, const cJSON *now, failure *why) {
    if (!before || !now || cJSON_Compare(before, now, true)) return;
    char *old_value = allocated(cJSON_PrintUnformatted(before)), *value = allocated(cJSON_PrintUnformatted(now));
    fail(why, "%s%s%s was %.40s and is now %s", why->text, why->text[0] ? ", " : "", key, old_value, value);
    free(old_value);
    free(value);
}

bool settings_agree(const cJSON *found, const cJSON *wanted, failure *why) {
    // These are recorded only when they are otherwise.
    static const cJSON defaults[] = {{.string = "block_eps", .type = cJSON_Number, .valuedouble = 1e-5},
                                     {.string = "as_stored", .type = cJSON_False}};
    why->text[0] = '\0';
    for (const cJSON *now = wanted->child; now; now = now->next)
        if (strcmp(now->string, "format_version") != 0 && strcmp(now->string, "seal") != 0)
            note_difference(now->string, field(found, now->string), now, why);
    for (const cJSON *usual = defaults; usual < defaults + sizeof defaults / sizeof *defaults; usual++) {
        const cJSON *before = field(found, usual->string), *now = field(wanted, usual->string);
        if (!before != !now) note_difference(usual->string, before ? before : usual, now ? now : usual, why);
    }
    return !why->text[0];
}

bool manifest_entry_agrees(const manifest_entry *entry, const encode_settings *settings, failure *why) {
    if (!entry->has_own_settings) return true;
    cJSON *own = cJSON_CreateObject(), *sampling = cJSON_CreateObject();
    json_add_own_settings(own, &(description){.uses_levels = true, .uses_dpi = true}, settings);
    json_add_sampling(sampling, &settings->request.media.video);
    if (entry->is_unchecked) cJSON_DeleteItemFromObjectCaseSensitive(sampling, "as_stored"); // see entry_is_stale
    const bool alike = settings_agree(entry->json, own, why) &&
                       (!entry->is_video || settings_agree(field(entry->json, "video"), sampling, why));
    cJSON_Delete(own);
    cJSON_Delete(sampling);
    return alike || fail(why, "it was encoded with other settings: %s. Add --overwrite to replace it", why->text);
}

// Returns the length of the next whole line, or 0.
static long next_line(manifest_reader *self) {
    const long length = getline(&self->line, &self->room, self->stream);
    if (length <= 0 || self->line[length - 1] != '\n') return 0;
    self->end += length;
    return length;
}

// A power cut leaves a file short, or with zeros in it.
static bool is_torn_header(const char *line, long length) {
    for (long i = 0; i < MIN(length, (long)strlen(header_opening)); i++)
        if (line[i] && line[i] != header_opening[i]) return false;
    return true;
}

bool manifest_reader_open(manifest_reader *self, const char *path, failure *why) {
    *self = (manifest_reader){.stream = fopen(path, "re")};
    if (!self->stream) return fail(why, "%s: %m", path);
    const long length = next_line(self);
    if (ferror(self->stream)) return fail(why, "%s: %m", path);
    if (length && !memchr(self->line, 0, length)) self->header = cJSON_ParseWithLength(self->line, length);
    if (!self->header && is_torn_header(self->line, ftell(self->stream))) return true;
    const int64_t version = count_field(self->header, "format_version");
    if (strcmp(text_field(self->header, "glmvis"), "manifest") != 0 || version < 1)
        return fail(why, "%s is not a manifest that glmvis wrote; move it away, or write elsewhere", path);
    if (version > FORMAT_VERSION) return fail(why, "%s is from a later release of glmvis; use that one", path);
    return true;
}

bool manifest_reader_next(manifest_reader *self, manifest_entry *entry) {
    for (long length; self->header && (length = next_line(self)); self->damaged_lines++) {
        // A whole entry may follow the zeros that a power cut left.
        const char *last_zero = memrchr(self->line, 0, length);
        const long skipped = last_zero ? last_zero + 1 - self->line : 0;
        memmove(self->line, self->line + skipped, length - skipped + 1);
        length -= skipped;
        if (!manifest_entry_parse(entry, self->line, (line_place){self->end - length, length})) continue;
        self->damaged_lines += skipped > 0;
        return true;
    }
    return false;
}

void manifest_reader_close(manifest_reader *self) {
    if (self->stream) fclose(self->stream);
    cJSON_Delete(self->header);
    free(self->line);
}

static manifest_standing standing_of(manifest_reader *reader, const char *path, const cJSON *header, failure *why) {
    if (!reader->header) return MANIFEST_LOST;
    if (settings_agree(reader->header, header, why)) return MANIFEST_AGREES;
    fail(why, "%s records other settings: %s. Add --overwrite to replace those results, or write elsewhere", path,
         why->text);
    bool has_results = false;
    for (manifest_entry entry; !has_results && manifest_reader_next(reader, &entry); manifest_entry_free(&entry))
        has_results = entry.has_result;
    return has_results || ferror(reader->stream) ? MANIFEST_CONFLICTS : MANIFEST_OBSOLETE;
}

manifest_standing manifest_survey(const char *path, const cJSON *header, failure *why) {
    if (is_gone(path)) return MANIFEST_ABSENT;
    manifest_reader reader;
    const manifest_standing standing =
        manifest_reader_open(&reader, path, why) ? standing_of(&reader, path, header, why) : MANIFEST_UNUSABLE;
    manifest_reader_close(&reader);
    return standing;
}

bool is_folder_manifest_name(const char *name) {
    return !strncmp(name, "manifest.", strlen("manifest.")) &&
           !fnmatch("manifest?(.+([0-9])-of-+([0-9])).jsonl", name, FNM_EXTMATCH);
}

static int is_folder_manifest(const struct dirent *entry) {
    return entry->d_type != DT_DIR && is_folder_manifest_name(entry->d_name);
}

bool manifests_in_folder(char ***paths, const char *folder) {
    struct dirent **found = NULL;
    const int count = scandir(folder, &found, is_folder_manifest, alphasort);
    *paths = NULL;
    for (int i = 0; i < count; i++) {
        arrput(*paths, format_text("%s/%s", folder, found[i]->d_name));
        free(found[i]);
    }
    free(found);
    return count >= 0;
}

void manifests_free(char **paths) {
    for (long i = 0; i < arrlen(paths); i++) free(paths[i]);
    arrfree(paths);
}

const char *manifest_extension(const cJSON *header) {
    const format *kind = format_named(text_field(header, "format"));
    return kind ? format_extension(kind, strcmp(text_field(header, "dtype"), "f32") ? TYPE_F16 : TYPE_F32) : NULL;
}

bool manifest_has_index(const cJSON *header) { return !strcmp(text_field(header, "pool"), "none"); }

char *list_line_of_path(const char *path) {
    return *path == '"' || strpbrk(path, "\r\n") ? json_line(cJSON_CreateString(path)) : format_text("%s\n", path);
}

char *path_of_list_line(const char *line, size_t length) {
    if (length < 2 || line[length - 1] != '\n' || memchr(line, 0, length)) return NULL;
    if (*line != '"') return allocated(strndup(line, length - 1));
    cJSON *quoted = cJSON_ParseWithLength(line, length);
    char *path = copy_text(cJSON_GetStringValue(quoted));
    cJSON_Delete(quoted);
    return path;
}
