#include "encoder/store/folder_manifests.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/paths.h"
#include "encoder/store/result_file.h"

#include <string.h>
#include <unistd.h>

typedef bool locked_work(folder_manifests *self, char **paths, void *argument, failure *why);

static bool with_folder_locked(folder_manifests *self, locked_work *work, void *argument, failure *why) {
    char *lock_path = format_text("%s/.glmvis.lock", self->root), **paths = NULL;
    const int lock = open_locked(lock_path, true, self->root, why);
    const bool done = lock >= 0 && (manifests_in_folder(&paths, self->root) || fail(why, "%s: %m", self->root)) &&
                      work(self, paths, argument, why);
    if (lock >= 0) {
        unlink(lock_path);
        close(lock);
    }
    manifests_free(paths);
    free(lock_path);
    return done;
}

static bool remove_results(const folder_manifests *self, const char *path, sorted_map *permissions, failure *why) {
    manifest_reader reader;
    bool removed = manifest_reader_open(&reader, path, why);
    const char *extension = manifest_extension(reader.header);
    for (manifest_entry entry; removed && extension && manifest_reader_next(&reader, &entry);
         manifest_entry_free(&entry)) {
        struct stat status;
        removed = result_file_remove(&status, self->root, &entry, extension, why);
        if (status.st_mode) map_put(permissions, entry.name, &status, NULL);
    }
    removed = removed && flush_disk(fileno(reader.stream), self->root, why);
    manifest_reader_close(&reader);
    return removed;
}

// The manifest goes last, so that a kill leaves no result unlisted. `permissions` is NULL if it lists none.
static bool retire(const folder_manifests *self, const char *path, sorted_map *permissions, failure *why) {
    const int lock = open_locked(path, false, path, why);
    if (lock < 0) return false;
    const bool retired = (!permissions || remove_results(self, path, permissions, why)) && remove_file(path, why);
    close(lock);
    return retired;
}

static bool survey(folder_manifests *self, char **paths, failure *why) {
    self->any_existed = arrlen(paths) > 0;
    for (long i = 0; i < arrlen(paths); i++) {
        const manifest_standing standing = manifest_survey(paths[i], self->header, why);
        const bool is_own = !strcmp(paths[i], self->own_path);
        if (standing == MANIFEST_UNUSABLE || (standing == MANIFEST_CONFLICTS && !self->overwrite)) return false;
        self->any_lost |= standing == MANIFEST_LOST;
        self->conflict |= standing == MANIFEST_CONFLICTS;
        if (!is_own && (standing == MANIFEST_LOST || standing == MANIFEST_OBSOLETE) &&
            !retire(self, paths[i], NULL, why))
            return false;
    }
    if (self->conflict) self->is_hidden = manifest_survey(self->own_path, self->header, why) != MANIFEST_AGREES;
    return true;
}

static void file_entry(folder_manifests *self, const manifest_entry *entry, ledger_slot *slot) {
    slot->has_result = entry->has_result;
    slot->folder.summary = summary_of_entry(entry);
    ledger_index(self->entries, entry->name, entry, slot, NULL);
    self->on_entry(self->context, entry);
}

static void file_own_entry(void *context, const manifest_entry *entry) {
    folder_manifests *self = context;
    ledger_slot slot;
    ledger_get(self->entries, entry->name, &slot);
    file_entry(self, entry, &slot);
}

static void copy_if_newer(folder_manifests *self, manifest_entry *entry) {
    ledger_slot slot;
    manifest_entry known = {0};
    ledger_get(self->entries, entry->name, &slot);
    const bool is_newer = !ledger_read(self->entries, slot.line, &known) || known.written_ns <= entry->written_ns;
    manifest_entry_free(&known);
    if (!is_newer) return;
    ledger_append(self->entries, cJSON_Duplicate(entry->json, true), &slot);
    entry->place = slot.line;
    file_entry(self, entry, &(ledger_slot){0});
}

// The pages of a document in an archive go to the shard of that member, which alone reads it.
static bool shard_includes_entry(shard share, const manifest_entry *entry) {
    const bool is_page_of_member =
        cJSON_HasObjectItem(entry->json, "page") && cJSON_HasObjectItem(entry->json, "archive");
    const char *end = is_page_of_member ? strrchr(entry->name, '/') : NULL;
    char *name = allocated(strndup(entry->name, end ? (size_t)(end - entry->name) : strlen(entry->name)));
    const bool includes = shard_includes(share, name);
    free(name);
    return includes;
}

// Copies this shard's entries to the ledger, and writes the rest of the manifest to `rest`.
static bool divide(folder_manifests *self, const char *path, const staged_file *rest, size_t *taken, size_t *left,
                   failure *why) {
    manifest_reader reader;
    bool divided = manifest_reader_open(&reader, path, why) && staged_file_put(rest, copy_text(reader.line), why);
    for (manifest_entry entry; divided && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry)) {
        const bool is_ours = shard_includes_entry(self->share, &entry);
        *(is_ours ? taken : left) += 1;
        if (is_ours)
            copy_if_newer(self, &entry);
        else
            divided = staged_file_put(rest, copy_text(reader.line), why);
    }
    if (divided && ferror(reader.stream)) divided = fail(why, "%s: %m", path);
    manifest_reader_close(&reader);
    return divided && ledger_write(self->entries, why) && ledger_flush(self->entries, why);
}

// Two shardings at once would write the same files, so a manifest that is in use stops the run.
static bool take_over(folder_manifests *self, const char *path, failure *why) {
    const int lock = open_locked(path, false, path, why);
    staged_file rest;
    bool done = lock >= 0 && staged_file_open(&rest, path, why);
    if (done) {
        size_t taken = 0, left = 0;
        done = divide(self, path, &rest, &taken, &left, why);
        if (done && taken && left) {
            done = staged_file_commit(&rest, why);
        } else {
            staged_file_discard(&rest);
            done = done && (left || remove_file(path, why));
        }
    }
    if (lock >= 0) close(lock);
    return done;
}

static bool is_of_other_sharding(const folder_manifests *self, const char *path) {
    const char *count = strstr(basename(path), "-of-");
    return (count ? strtol(count + strlen("-of-"), NULL, 10) : 0) != self->share.count;
}

static bool open_ledger(folder_manifests *self, char **paths, void *unused, failure *why) {
    (void)unused;
    if (!survey(self, paths, why)) return false;
    struct stat model;
    const bool has_model = arrlen(paths) > 0 && stat(paths[0], &model) == 0;
    const char *path = self->is_hidden ? self->hidden_path : self->own_path;
    self->entries = ledger_open(path, self->header, has_model ? &model : NULL, why);
    if (!self->entries || !ledger_load(self->entries, file_own_entry, self, why)) return false;
    for (long i = 0; !self->is_hidden && i < arrlen(paths); i++)
        if (is_of_other_sharding(self, paths[i]) && manifest_survey(paths[i], self->header, why) == MANIFEST_AGREES &&
            !take_over(self, paths[i], why))
            return false;
    return true;
}

bool folder_manifests_open(folder_manifests *self, failure *why) {
    char *own_name = shard_path(self->share, "manifest.jsonl");
    self->own_path = format_text("%s/%s", self->root, own_name);
    self->hidden_path = hidden_beside(self->own_path, ".new");
    free(own_name);
    return with_folder_locked(self, open_ledger, NULL, why);
}

// Another shard may have been here first.
static bool end_conflict(folder_manifests *self, char **paths, void *permissions, failure *why) {
    for (long i = 0; i < arrlen(paths); i++) {
        const manifest_standing standing = manifest_survey(paths[i], self->header, why);
        if (standing == MANIFEST_UNUSABLE) return false;
        if (standing == MANIFEST_CONFLICTS && !retire(self, paths[i], permissions, why)) return false;
        if (standing == MANIFEST_AGREES && self->is_hidden && !strcmp(paths[i], self->own_path))
            return fail(why, "%s: another glmvis has written it meanwhile; run again", paths[i]);
    }
    if (self->is_hidden && !ledger_rename(self->entries, self->own_path, why)) return false;
    self->conflict = self->is_hidden = false;
    return true;
}

bool folder_manifests_end_conflict(folder_manifests *self, sorted_map *permissions, failure *why) {
    return with_folder_locked(self, end_conflict, permissions, why);
}
