// Commits a group of results to a folder, in the order that folder.h states.
#include "base/allocate.h"
#include "encoder/store/folder.h"
#include "encoder/store/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

// A larger group takes one flush of the whole disk, which also waits for other programs' writes.
enum { MAX_FLUSHED_ONE_BY_ONE = 16 };

// A result in a group. Both names are NULL if it has failed.
typedef struct {
    result *item;
    char *target, *hidden;
    line_place line;
    bool entered;
} placement;

static bool replaces_nothing(const folder *self, const placement *group, size_t count) {
    for (const placement *next = group; next < group + count; next++)
        if (next->hidden && next->item->source.replaces) return false;
    return !self->manifests.conflict && !self->base.options.prune;
}

static void start_writeback_of(const char *path) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    start_writeback(descriptor);
    close(descriptor);
}

static bool flush_values(const folder *self, const placement *group, size_t count, group_kind kind, failure *why) {
    if (count > MAX_FLUSHED_ONE_BY_ONE && kind != GROUP_FOREMOST)
        return flush_disk(self->root, self->base.options.path, why);
    for (const placement *next = group; next < group + count; next++)
        if (next->hidden) start_writeback_of(next->hidden);
    for (const placement *next = group; next < group + count; next++)
        if (next->hidden && !flush_path(next->hidden, why)) return false;
    return true;
}

static bool has_listed_result(folder *self, const char *name) {
    ledger_slot slot;
    pthread_mutex_lock(&self->lock);
    ledger_get(self->manifests.entries, name, &slot);
    pthread_mutex_unlock(&self->lock);
    return slot.has_result;
}

// Fails the result if its name cannot be had.
static void check_target(folder *self, const placement *next) {
    struct stat status;
    if (lstat(next->target, &status)) {
        if (errno != ENOENT) folder_fail_for_name(next->item, errno);
        return;
    }
    const bool is_repair = self->base.options.overwrite && self->manifests.any_lost;
    if (!S_ISREG(status.st_mode) || !(has_listed_result(self, next->item->source.name) || is_repair ||
                                      result_file_is_remnant(next->target, next->hidden)))
        next->item->error = format_text(IN_THE_WAY, next->target);
}

static void restore_permissions(const folder *self, const placement *next) {
    struct stat earlier;
    if (!self->permissions || !map_get(self->permissions, next->item->source.name, &earlier)) return;
    const int descriptor = open(next->hidden, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return;
    copy_permissions(descriptor, &earlier);
    close(descriptor);
}

static bool end_conflict(folder *self, const placement *group, size_t count, failure *why) {
    bool has_result = false;
    for (size_t i = 0; i < count; i++) has_result |= !group[i].item->error;
    if (!self->manifests.conflict || !has_result) return true;
    self->permissions = map_open(sizeof(struct stat), MAP_MEMORY_BYTES);
    pthread_mutex_lock(&self->lock);
    const bool ended = folder_manifests_end_conflict(&self->manifests, self->permissions, why);
    pthread_mutex_unlock(&self->lock);
    return ended;
}

// The lock is taken for each result, since a live list's admissions wait for it, and the tower for them.
static void enter(folder *self, placement *next) {
    result *item = next->item;
    if (!item->source.name) return;
    cJSON *line = item->error ? NULL : manifest_line(&item->source, &item->what, NULL, self->base.options.settings);
    if (line) {
        json_add_count(line, "bytes", (int64_t)item->out.bytes);
        manifest_set_checksum(line, "checksum", item->checksum);
        manifest_set_checksum(line, "seal", 0);
    }
    ledger *entries = self->manifests.entries;
    ledger_slot slot;
    pthread_mutex_lock(&self->lock);
    self->placing = true;
    ledger_get(entries, item->source.name, &slot);
    if (line)
        ledger_append(entries, line, &slot);
    else
        ledger_append_failure(entries, item, &slot);
    slot.has_result |= !item->error;
    slot.folder.summary = 0;
    folder_claim(self, &item->source, &slot, false);
    pthread_mutex_unlock(&self->lock);
    next->line = slot.line;
}

static bool write_lines(folder *self, failure *why) {
    pthread_mutex_lock(&self->lock);
    const bool written = ledger_write(self->manifests.entries, why);
    pthread_mutex_unlock(&self->lock);
    return written && ledger_flush(self->manifests.entries, why);
}

static bool place(folder *self, const placement *next, failure *why) {
    struct stat status;
    if (rename(next->hidden, next->target) || lstat(next->target, &status)) return fail_to_write(why, next->target);
    return self->leaves_backlog || ledger_seal(self->manifests.entries, next->line, seal_of(&status, 0), why);
}

static bool share_folder(const char *a, const char *b) {
    const long length = basename(a) - a;
    return basename(b) - b == length && !memcmp(a, b, length);
}

// Until this is done, a power cut may leave a result under its hidden name, where the next run finds it.
static bool flush_names(folder *self, const placement *group, size_t count, failure *why) {
    self->has_unflushed_names |= count > MAX_FLUSHED_ONE_BY_ONE;
    const char *flushed = NULL;
    for (const placement *next = group; !self->has_unflushed_names && next < group + count; next++) {
        if (!next->entered || (flushed && share_folder(flushed, next->target))) continue;
        if (!flush_folder_of(next->target, why)) return false;
        flushed = next->target;
    }
    return true;
}

static bool commit_placements(folder *self, placement *group, size_t count, group_kind kind, failure *why) {
    placement *const end = group + count;
    self->leaves_backlog = kind == GROUP_LEFTOVER && replaces_nothing(self, group, count);
    if (!self->leaves_backlog && !flush_values(self, group, count, kind, why)) return false;
    if (!end_conflict(self, group, count, why)) return false;
    for (placement *next = group; next < end; next++) {
        if (next->hidden) check_target(self, next);
        if (next->hidden && !next->item->error) restore_permissions(self, next);
        enter(self, next);
    }
    if (!write_lines(self, why)) return false;
    for (placement *next = group; next < end; next++) next->entered = !next->item->error;
    for (placement *next = group; next < end; next++)
        if (next->entered && !place(self, next, why)) return false;
    return flush_names(self, group, count, why);
}

bool folder_commit(store *base, result **results, size_t count, group_kind kind, failure *why) {
    folder *self = (folder *)base;
    placement *group = allocate(count * sizeof *group);
    for (size_t i = 0; i < count; i++) {
        group[i].item = results[i];
        if (results[i]->error) continue;
        group[i].target = folder_target(self, results[i]->source.name);
        group[i].hidden = staged_name(group[i].target);
    }
    const bool committed = commit_placements(self, group, count, kind, why);
    for (size_t i = 0; i < count; i++) {
        if (group[i].hidden && !group[i].entered) unlink(group[i].hidden);
        free(group[i].hidden);
        free(group[i].target);
    }
    free(group);
    pthread_mutex_lock(&self->lock);
    self->placing = false;
    pthread_cond_broadcast(&self->placed);
    pthread_mutex_unlock(&self->lock);
    return committed;
}
