#include "encoder/store/ledger.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/messages.h"
#include "base/sorted_map.h"
#include "encoder/sources/file_kind.h"

#include <string.h>
#include <unistd.h>

struct ledger {
    char *path;
    int descriptor;
    long header_end, written_end;
    char *unwritten; // a growing array of the lines that follow
    bool has_stale_lines, has_unchecked;
    failure broken;
    sorted_map *index;
    sorted_map *members; // their keys, by archive and place in it
};

enum { MAX_UNWRITTEN_BYTES = 1 << 20 };

static bool start_anew(ledger *self, const cJSON *header, const struct stat *model, failure *why) {
    if (model) copy_permissions(self->descriptor, model);
    if (ftruncate(self->descriptor, 0)) return fail_to_write(why, self->path);
    char *line = json_line(cJSON_Duplicate(header, true));
    const bool written = write_all(self->descriptor, line, strlen(line), 0, self->path, why);
    free(line);
    return written && ledger_flush(self, why) && flush_folder_of(self->path, why);
}

ledger *ledger_open(const char *path, const cJSON *header, const struct stat *model, failure *why) {
    const int descriptor = open_locked(path, false, path, why);
    if (descriptor < 0) return NULL;
    ledger *self = allocate(sizeof *self);
    *self = (ledger){.path = copy_text(path),
                     .descriptor = descriptor,
                     .index = map_open(sizeof(ledger_slot), MAP_MEMORY_BYTES),
                     .members = map_open(0, MAP_MEMORY_BYTES)};
    const manifest_standing standing = manifest_survey(path, header, why);
    if (standing == MANIFEST_AGREES || (standing != MANIFEST_UNUSABLE && start_anew(self, header, model, why)))
        return self;
    ledger_close(self);
    return NULL;
}

void ledger_close(ledger *self) {
    map_close(self->members);
    map_close(self->index);
    close(self->descriptor);
    arrfree(self->unwritten);
    free(self->path);
    free(self);
}

bool ledger_load(ledger *self, void (*visit)(void *context, const manifest_entry *entry), void *context, failure *why) {
    manifest_reader reader;
    bool loaded = manifest_reader_open(&reader, self->path, why);
    self->header_end = reader.end;
    for (manifest_entry entry; loaded && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry)) {
        self->written_end = reader.end;
        visit(context, &entry);
    }
    if (loaded && ferror(reader.stream)) loaded = fail(why, "%s: %m", self->path);
    if (reader.damaged_lines) say("%s: damaged lines passed over: %zu", self->path, reader.damaged_lines);
    self->has_stale_lines |= reader.damaged_lines > 0;
    self->written_end = reader.end;
    if (loaded && ftell(reader.stream) > reader.end && ftruncate(self->descriptor, reader.end))
        loaded = fail_to_write(why, self->path);
    manifest_reader_close(&reader);
    return loaded;
}

static char *member_key(const char *archive, int64_t index) {
    return format_text("%s\n%s", archive, key_of(index).text);
}

void ledger_index(ledger *self, const char *key, const manifest_entry *entry, ledger_slot *slot, const char *note) {
    self->has_stale_lines |= slot->line.length > 0;
    slot->line = entry->place;
    slot->dropped = false;
    slot->is_unchecked = entry->is_unchecked;
    self->has_unchecked |= entry->is_unchecked;
    ledger_put(self, key, slot, note);
    if (entry->within.count <= 0) return;
    char *place = member_key(entry->source, entry->within.index);
    map_put(self->members, place, NULL, key);
    free(place);
}

const char *ledger_get(ledger *self, const char *key, ledger_slot *slot) {
    const char *note = map_get(self->index, key, slot);
    if (!note || slot->dropped) memset(slot, 0, sizeof *slot);
    return note;
}

void ledger_put(ledger *self, const char *key, const ledger_slot *slot, const char *note) {
    map_put(self->index, key, slot, note);
}

void ledger_drop(ledger *self, const char *key, ledger_slot *slot) {
    self->has_stale_lines = true;
    slot->dropped = true;
    ledger_put(self, key, slot, NULL);
}

void ledger_rewind(ledger *self) { map_seek(self->index, ""); }

bool ledger_next(ledger *self, const char **key, ledger_slot *slot, const char **note) {
    while ((*note = map_next(self->index, slot))) {
        *key = map_key(self->index);
        if (slot->line.length && !slot->dropped) return true;
    }
    return false;
}

static char *read_text(const ledger *self, line_place place) {
    char *text = allocate(place.length + 1);
    if (place.offset >= self->written_end)
        memcpy(text, self->unwritten + (place.offset - self->written_end), place.length);
    else
        read_all(self->descriptor, text, place.length, place.offset); // what it misses stays zeros, and is no entry
    return text;
}

bool ledger_read(const ledger *self, line_place place, manifest_entry *entry) {
    if (!place.length) return false;
    char *text = read_text(self, place);
    const bool read = manifest_entry_parse(entry, text, place);
    free(text);
    return read;
}

bool ledger_write(ledger *self, failure *why) {
    const size_t size = arrlenu(self->unwritten);
    if (self->broken.text[0] ||
        !write_all(self->descriptor, self->unwritten, size, self->written_end, self->path, &self->broken)) {
        (void)!ftruncate(self->descriptor, self->written_end);
        return fail(why, "%s", self->broken.text);
    }
    self->written_end += (long)size;
    arrfree(self->unwritten);
    return true;
}

void ledger_append(ledger *self, cJSON *line, ledger_slot *slot) {
    if (arrlen(self->unwritten) > MAX_UNWRITTEN_BYTES) ledger_write(self, &(failure){0}); // a failure is kept
    char *text = json_line(line);
    const long length = (long)strlen(text);
    self->has_stale_lines |= slot->line.length > 0;
    slot->line = (line_place){self->written_end + arrlen(self->unwritten), length};
    memcpy(arraddnptr(self->unwritten, length), text, length);
    free(text);
}

static bool records_error(const manifest_entry *entry, const char *error) {
    char *recorded = json_get_name(entry->json, "error");
    const bool same = recorded && !strcmp(recorded, error);
    free(recorded);
    return same;
}

// NULL if the manifest is right as it is.
static cJSON *failure_line(const manifest_entry *entry, result *item, bool keeps_result) {
    const source_state state = entry ? source_compare(entry, &item->source) : SOURCE_OTHER;
    if (keeps_result && (state == SOURCE_OUT_OF_REACH || state == SOURCE_OTHER)) return NULL;
    if (entry && records_error(entry, item->error) && entry->has_result == keeps_result && state != SOURCE_OTHER)
        return NULL;
    return keeps_result ? manifest_line_amended(entry, NULL, item->error)
                        : manifest_line(&item->source, NULL, item->error, NULL);
}

void ledger_append_failure(ledger *self, result *item, ledger_slot *slot) {
    manifest_entry entry = {0};
    const bool known = ledger_read(self, slot->line, &entry);
    cJSON *line = failure_line(known ? &entry : NULL, item, known && slot->has_result);
    manifest_entry_free(&entry);
    if (line) ledger_append(self, line, slot);
}

bool ledger_flush(const ledger *self, failure *why) { return flush_file(self->descriptor, self->path, why); }

bool ledger_seal(ledger *self, line_place place, uint64_t seal, failure *why) {
    return manifest_seal(self->descriptor, place, seal, self->path, why);
}

uint64_t seal_of(const struct stat *status, uint64_t seed) {
    const int64_t facts[] = {status->st_size, nanoseconds(status->st_ctim)};
    return XXH3_64bits_withSeed(facts, sizeof facts, seed) | 1;
}

// Unless a checksum covers all the bytes, the time has to stand for the rest.
static bool has_moved(const manifest_entry *entry, input *item) {
    if (item->seen.size != entry->seen.size || !is_gone(entry->source)) return false;
    if (entry->source_checksum && input_checksum(item) != entry->source_checksum) return false;
    return (entry->source_checksum && !input_is_sampled(item)) || item->seen.modified_ns == entry->seen.modified_ns;
}

source_state source_compare(const manifest_entry *entry, input *item) {
    // A stream has nothing but its bytes to be known by.
    if (item->is_piped && !item->error && entry->source_checksum)
        return input_checksum(item) == entry->source_checksum ? SOURCE_SAME : SOURCE_OTHER;
    const char *member = input_member_name(item);
    if (!member != !entry->member || (member && strcmp(member, entry->member) != 0)) return SOURCE_OTHER;
    char *source = input_source(item);
    const bool same_place = !strcmp(source, entry->source) || same_file_at(source, entry->source);
    free(source);
    if (!input_stamp(item)) return same_place ? SOURCE_OUT_OF_REACH : SOURCE_OTHER;
    if (!same_place) return has_moved(entry, item) ? SOURCE_SAME : SOURCE_OTHER;
    const bool same_archive =
        entry->within.archive_bytes <= 0 || entry->within.archive_bytes == item->within.archive_bytes;
    const bool same_stamp = item->seen.size == entry->seen.size && item->seen.modified_ns == entry->seen.modified_ns;
    // Members of one name share their stamp too.
    const bool same_bytes =
        !item->file.bytes || !entry->source_checksum || input_checksum(item) == entry->source_checksum;
    return same_stamp && same_archive && same_bytes ? SOURCE_SAME : SOURCE_CHANGED;
}

static bool same_membership(const membership *a, const membership *b) {
    return a->index == b->index && a->count == b->count && a->archive_bytes == b->archive_bytes &&
           a->share.index == b->share.index && a->share.count == b->share.count;
}

bool entry_is_stale(const manifest_entry *entry, input *item, const encode_settings *settings) {
    if (!entry->is_unchecked) return false;
    item->keeps_as_stored = entry->is_video && settings->request.media.video.as_stored;
    return input_is_revised(item, settings);
}

bool entry_is_current(const manifest_entry *entry, const input *item) {
    char *source = input_source(item);
    const bool current = !entry->failed && !entry->is_unchecked && !strcmp(source, entry->source) &&
                         same_membership(&entry->within, &item->within);
    free(source);
    return current;
}

static uint64_t summary_of(const char *source, stamp seen, uint64_t seal) {
    return XXH3_64bits_withSeed(source, strlen(source), XXH3_64bits_withSeed(&seen, sizeof seen, seal));
}

uint64_t summary_of_entry(const manifest_entry *entry) {
    const bool is_plain = !entry->failed && !entry->member && !entry->is_unchecked && !entry->has_own_settings;
    return is_plain ? summary_of(entry->source, entry->seen, entry->seal) : 0;
}

uint64_t summary_of_input(input *item, uint64_t seal) {
    if (item->kind != INPUT_IMAGE || !input_stamp(item)) return 0;
    char *source = input_source(item);
    const uint64_t summary = summary_of(source, item->seen, seal);
    free(source);
    return summary;
}

typedef struct {
    ledger *entries;
    const input *archive;
    const char *source;
    membership within; // its count is that of the first member's entry
} archive_search;

typedef struct {
    char *key;
    manifest_entry entry;
    input member;
} found_member;

// Finds the entry for the search's present member, as the archive stands now. Call found_member_free in either case.
static bool find_member(archive_search *search, found_member *found) {
    char *place = member_key(search->source, search->within.index);
    *found = (found_member){.key = copy_text(map_get(search->entries->members, place, NULL))};
    free(place);
    ledger_slot slot = {0};
    if (found->key) ledger_get(search->entries, found->key, &slot);
    const manifest_entry *entry = &found->entry;
    if (!slot.has_result || slot.position || !ledger_read(search->entries, slot.line, &found->entry) || !entry->member)
        return false;
    if (search->within.index == 0) search->within.count = entry->within.count;
    found->member = input_of_member(search->archive, entry->member, search->within);
    found->member.seen.size = entry->seen.size;
    return entry_is_current(entry, &found->member) && entry->seen.modified_ns == found->member.seen.modified_ns;
}

static void found_member_free(found_member *found) {
    free(found->key);
    manifest_entry_free(&found->entry);
    input_free(&found->member);
}

size_t ledger_admit_archive(ledger *self, input *archive, store *target, const archive_rules *rules) {
    if ((target->options.overwrite && !target->overwrite_resumes) || !input_stamp(archive)) return 0;
    char *source = input_source(archive);
    archive_search search = {self, archive, source, {0, 1, archive->seen.size, target->options.share}};
    membership *next = &search.within;
    found_member found;
    bool finished = true;
    for (; finished && next->index < next->count; next->index++) {
        finished = find_member(&search, &found) &&
                   manifest_entry_agrees(&found.entry, target->options.settings, &(failure){0}) &&
                   rules->is_finished(target, found.key, &found.entry, &found.member);
        found_member_free(&found);
    }
    for (next->index = 0; finished && next->index < next->count; next->index++) {
        finished = find_member(&search, &found);
        if (finished) rules->claim(target, found.key, &found.entry, &found.member);
        found_member_free(&found);
    }
    free(source);
    return finished && next->count > 0 ? (size_t)next->count : 0;
}

void ledger_forget_failed_document(ledger *self, const char *page_key) {
    const char *slash = strrchr(page_key, '/');
    if (!slash) return;
    char *key = allocated(strndup(page_key, slash - page_key));
    ledger_slot slot;
    ledger_get(self, key, &slot);
    if (slot.line.length && !slot.has_result && !slot.position) ledger_drop(self, key, &slot);
    free(key);
}

typedef enum { RESULT_SOUND, RESULT_STALE, RESULT_UNTOLD } soundness;

// Without its source at hand, a result is in doubt if it is of a kind whose reading has changed for ordinary files.
static soundness check_source(const manifest_entry *entry, input *item, const encode_settings *settings) {
    if (!entry->member && source_compare(entry, item) == SOURCE_SAME)
        return entry_is_stale(entry, item, settings) ? RESULT_STALE : RESULT_SOUND;
    const file_kind kind = kind_by_name(entry->path);
    const bool is_clip = kind == FILE_VIDEO && !settings->request.media.video.as_stored;
    return is_clip || kind == FILE_TIFF ? RESULT_STALE : RESULT_UNTOLD;
}

// Returns whether the result is stale. One that is sound is entered as such, so that no later run looks again.
static bool check_kept(ledger *self, const manifest_entry *entry, const char *key, ledger_slot *slot, const char *note,
                       const encode_settings *settings) {
    input item = {.kind = entry->is_video ? INPUT_VIDEO : INPUT_IMAGE,
                  .path = copy_text(entry->source),
                  .is_video = entry->is_video};
    const soundness verdict = check_source(entry, &item, settings);
    if (verdict == RESULT_SOUND && !entry->failed) {
        ledger_append(self, manifest_line_checked(entry, item.keeps_as_stored), slot);
        ledger_put(self, key, slot, note);
    }
    input_free(&item);
    return verdict == RESULT_STALE;
}

void ledger_name_stale_results(ledger *self, const encode_settings *settings, bool prunes) {
    enum { MOST_NAMED = 20 };
    if (!self->has_unchecked) return;
    size_t count = 0;
    ledger_slot slot;
    ledger_rewind(self);
    for (const char *key, *note; ledger_next(self, &key, &slot, &note);) {
        manifest_entry entry;
        const bool is_kept = slot.has_result && (slot.position || !prunes);
        if (!slot.is_unchecked || !is_kept || !ledger_read(self, slot.line, &entry)) continue;
        char *own_key = copy_text(key), *own_note = copy_text(note);
        if (entry.is_unchecked && check_kept(self, &entry, own_key, &slot, own_note, settings) && count++ < MOST_NAMED)
            say("%s: its result is from release 0.1.0, which may have read it otherwise", entry.path);
        free(own_key);
        free(own_note);
        manifest_entry_free(&entry);
    }
    if (count)
        say("results kept that may be stale: %zu; each goes when its input is encoded again, or under --prune if the "
            "run does not name it",
            count);
}

bool ledger_may_prune(const store_options *options, bool complete, store_report *report) {
    report->prune_withheld = options->prune && !complete;
    return options->prune && !report->prune_withheld;
}

bool ledger_has_stale_lines(const ledger *self) { return self->has_stale_lines; }

void ledger_mark_stale(ledger *self) { self->has_stale_lines = true; }

bool ledger_has_entries(const ledger *self) { return self->written_end > self->header_end || self->unwritten; }

// `in_force` has the lines' places by offset, so that they keep their order.
static bool copy_lines(const ledger *self, sorted_map *in_force, const staged_file *file, failure *why) {
    map_seek(in_force, "");
    for (line_place place; map_next(in_force, &place);) {
        char *text = read_text(self, place);
        const bool whole = (long)strlen(text) == place.length;
        if (!staged_file_put(file, text, why)) return false;
        if (!whole) return fail(why, "%s could not be read back; run again", self->path);
    }
    return true;
}

bool ledger_compact(ledger *self, failure *why) {
    if (!self->has_stale_lines) return true;
    staged_file file;
    if (!staged_file_open(&file, self->path, why)) return false;
    sorted_map *in_force = map_open(sizeof(line_place), MAP_MEMORY_BYTES);
    map_put(in_force, key_of(0).text, &(line_place){0, self->header_end}, NULL);
    ledger_slot slot;
    ledger_rewind(self);
    for (const char *key, *note; ledger_next(self, &key, &slot, &note);)
        map_put(in_force, key_of(slot.line.offset).text, &slot.line, NULL);
    const bool copied = copy_lines(self, in_force, &file, why);
    map_close(in_force);
    if (copied) return staged_file_commit(&file, why);
    staged_file_discard(&file);
    return false;
}

bool ledger_rename(ledger *self, const char *path, failure *why) {
    if (rename(self->path, path)) return fail_to_write(why, path);
    free(self->path);
    self->path = copy_text(path);
    return flush_folder_of(path, why);
}
