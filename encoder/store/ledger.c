#include "encoder/store/ledger.h"

#include "base/allocate.h"
#include "base/messages.h"
#include "base/sorted_map.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// Its text is the line itself if that is adopted from another manifest, and is otherwise empty.
typedef struct {
    line_place place;
    int64_t written_ns;
} index_entry;

struct manifest {
    char *path;
    int descriptor;
    long end;
    bool has_stale_lines;
    sorted_map *index; // by name
};

// Removes only a regular file of the recorded size: anything else is no longer the one that glmvis wrote.
static void remove_result(const char *folder, const manifest_entry *entry, const cJSON *header) {
    const char *format_name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(header, "format"));
    const char *type_name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(header, "dtype"));
    const format *kind = format_name && type_name ? format_named(format_name) : NULL;
    if (!kind) return;
    const char *extension = format_extension(kind, strcmp(type_name, "f32") ? TYPE_F16 : TYPE_F32);
    char *path = format_text("%s/%s%s", folder, entry->name, extension);
    struct stat status;
    if (lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size == entry->bytes) unlink(path);
    free(path);
}

static bool retire(manifest_reader *reader, const char *path, bool overwrite, const char *folder, failure *why) {
    const failure difference = *why;
    const int lock = open_locked(path, false, path, why);
    if (lock < 0) return fail(why, "%s; it has other settings: %s", why->text, difference.text);
    bool may = true;
    for (manifest_entry entry; may && manifest_reader_next(reader, &entry); manifest_entry_free(&entry)) {
        may = overwrite || !entry.done;
        if (may && entry.done && folder) remove_result(folder, &entry, reader->header);
    }
    const bool retired = may ? unlink(path) == 0 || fail_to_write(why, path)
                             : fail(why,
                                    "%s records other settings: %s. Add --overwrite to replace those results, "
                                    "or write elsewhere",
                                    path, difference.text);
    close(lock);
    return retired;
}

bool manifest_vet(const char *path, const cJSON *header, bool overwrite, const char *folder, failure *why) {
    FILE *stream = fopen(path, "re");
    if (!stream && errno == ENOENT) return true;
    manifest_reader reader;
    const bool usable = manifest_reader_open(&reader, stream, path, why) &&
                        (settings_agree(reader.header, header, why) || retire(&reader, path, overwrite, folder, why));
    manifest_reader_close(&reader);
    return usable;
}

static void note(manifest *self, const char *name, index_entry entry, const char *adopted) {
    const char *earlier = self->has_stale_lines ? NULL : map_get(self->index, name, &(index_entry){0});
    self->has_stale_lines |= earlier && !*earlier;
    map_put(self->index, name, &entry, adopted);
}

static bool append_text(manifest *self, const char *text, failure *why) {
    if (write_all(self->descriptor, text, strlen(text), self->end, self->path, why))
        return self->end += (long)strlen(text), true;
    if (ftruncate(self->descriptor, self->end)) fail_to_write(why, self->path);
    return false;
}

static bool load(manifest *self, const cJSON *header, failure *why) {
    manifest_reader reader;
    bool loaded = manifest_reader_open(&reader, fopen(self->path, "re"), self->path, why);
    for (manifest_entry entry; loaded && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry))
        note(self, entry.name, (index_entry){entry.place, entry.written_ns}, NULL);
    if (loaded && ferror(reader.stream)) loaded = fail(why, "%s: %m", self->path);
    if (reader.damaged_lines) say("%s: damaged lines passed over: %zu", self->path, reader.damaged_lines);
    self->has_stale_lines |= reader.damaged_lines > 0;
    self->end = reader.end;
    if (loaded && ftell(reader.stream) > self->end && ftruncate(self->descriptor, self->end))
        loaded = fail_to_write(why, self->path);
    manifest_reader_close(&reader);
    if (!loaded || self->end > 0) return loaded;
    char *line = json_line(cJSON_Duplicate(header, true));
    loaded = append_text(self, line, why);
    free(line);
    return loaded;
}

manifest *manifest_open(const char *path, const cJSON *header, failure *why) {
    const int descriptor = open_locked(path, false, path, why);
    if (descriptor < 0) return NULL;
    manifest *self = allocate(sizeof *self);
    *self = (manifest){
        .path = copy_text(path), .descriptor = descriptor, .index = map_open(sizeof(index_entry), MAP_MEMORY_BYTES)};
    return load(self, header, why) ? self : (manifest_close(self), NULL);
}

void manifest_close(manifest *self) {
    map_close(self->index);
    close(self->descriptor);
    free(self->path), free(self);
}

bool manifest_adopt(manifest *self, const char *path, shard share, failure *why) {
    manifest_reader reader;
    const bool opened = manifest_reader_open(&reader, fopen(path, "re"), path, why);
    for (manifest_entry entry; opened && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry)) {
        if (!shard_includes(share, entry.name)) continue;
        const char *line = memchr(reader.line, '{', entry.place.length); // a power cut may leave NULs before it
        index_entry known;
        if (!map_get(self->index, entry.name, &known) || known.written_ns <= entry.written_ns)
            note(self, entry.name, (index_entry){{0, (long)strlen(line)}, entry.written_ns}, line);
    }
    manifest_reader_close(&reader);
    return opened;
}

bool manifest_read(const manifest *self, line_place place, manifest_entry *entry) {
    char *text = allocate(place.length);
    const bool read = pread(self->descriptor, text, place.length, place.offset) == place.length &&
                      manifest_entry_parse(entry, text, place);
    free(text);
    return read;
}

bool manifest_find(manifest *self, const char *name, manifest_entry *entry) {
    index_entry known;
    const char *adopted = map_get(self->index, name, &known);
    if (!adopted) return false;
    return *adopted ? manifest_entry_parse(entry, adopted, known.place) : manifest_read(self, known.place, entry);
}

bool manifest_append(manifest *self, const char *name, cJSON *line, line_place *place, failure *why) {
    char *text = json_line(line);
    const line_place added = {self->end, (long)strlen(text)};
    const bool appended = append_text(self, text, why);
    free(text);
    if (appended) note(self, name, (index_entry){.place = added}, NULL);
    if (place) *place = added;
    return appended;
}

bool manifest_compact(manifest *self, failure *why) {
    if (!self->has_stale_lines) return true;
    staged_file file;
    if (!staged_file_open(&file, self->path, why)) return false;
    manifest_reader reader;
    bool copied = manifest_reader_open(&reader, fopen(self->path, "re"), self->path, why) &&
                  write_all(file.descriptor, reader.line, reader.end, AT_POSITION, self->path, why);
    for (manifest_entry entry; copied && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry)) {
        index_entry latest;
        const char *adopted = map_get(self->index, entry.name, &latest);
        if (adopted && !*adopted && latest.place.offset == entry.place.offset)
            copied = write_all(file.descriptor, reader.line, entry.place.length, AT_POSITION, self->path, why);
    }
    if (copied && reader.end != self->end) copied = fail(why, "%s could not be read back; run again", self->path);
    manifest_reader_close(&reader);
    return copied ? staged_file_commit(&file, why) : (staged_file_discard(&file), false);
}
