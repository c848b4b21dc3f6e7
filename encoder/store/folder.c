// A file for each image, in a tree that mirrors the inputs.
//
// A result is written under a hidden name. Its group's commit flushes it, enters it in the ledger, renames it and seals
// it, in that order. So a file that no manifest lists is someone else's, unless a power cut took its line; and then it
// is replaced only by a result that holds every byte that it does.
#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/store/committer.h"
#include "encoder/store/folder_manifests.h"
#include "encoder/store/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

// A larger group takes one flush of the whole disk, which also waits for other programs' writes.
enum { MAX_FLUSHED_ONE_BY_ONE = 16 };

typedef struct {
    store base;
    const char *extension;
    bool was_absent;
    int root; // a descriptor
    committer *commits;
    // The committer's.
    sorted_map *permissions; // of the results that --overwrite has removed
    bool has_unflushed_names;

    pthread_mutex_t writers_lock; // of what follows
    staged_file **unfinished;     // a growing array

    pthread_mutex_t lock; // of what follows
    pthread_cond_t placed;
    folder_manifests manifests;
    bool placing; // a group is entered, and its files do not have their names yet
    bool has_flushed_old_results;
} folder;

static char *target_of(const folder *self, const char *name) {
    return JOIN_TEXTS(self->base.options.path, "/", name, self->extension);
}

// A run that was killed between a line and its rename left the result under its hidden name.
static void finish_placing(void *context, const manifest_entry *entry) {
    if (!entry->has_result || !entry->checksum || entry->seal) return;
    char *target = target_of(context, entry->name), *hidden = staged_name(target);
    if (result_file_is_whole(&(uint64_t){0}, hidden, entry)) rename(hidden, target);
    free(hidden);
    free(target);
}

// Admission

static uint64_t claimant_of(const input *item) {
    char *source = input_source(item);
    const uint64_t hash = XXH3_64bits_withSeed(source, strlen(source), item->within.index);
    free(source);
    return hash;
}

static void claim(folder *self, const input *item, ledger_slot *slot, bool busy) {
    slot->position = item->position;
    slot->folder.claimant = claimant_of(item);
    slot->folder.busy = busy;
    ledger_put(self->manifests.entries, item->name, slot, item->path);
}

static bool is_sealed(const manifest_entry *entry, const struct stat *status) {
    return entry->seal == seal_of(status, 0);
}

// Whether the entry's file stands. If it had to be read to show that, it is sealed for the next run.
static bool confirm(folder *self, const manifest_entry *entry, const input *item, const char *target,
                    const struct stat *status, ledger_slot *slot) {
    const bool sealed = is_sealed(entry, status);
    if (sealed && entry_is_current(entry, item)) return true;
    uint64_t checksum = entry->checksum;
    if (!sealed && !result_file_is_whole(&checksum, target, entry)) return false;
    // What was read may have come from memory, as after a copy.
    if (!sealed && !self->has_flushed_old_results)
        self->has_flushed_old_results = flush_disk(self->root, target, &(failure){0});
    cJSON *line = manifest_line_amended(entry, item, NULL);
    manifest_set_checksum(line, "checksum", checksum);
    manifest_set_checksum(line, "seal", sealed || self->has_flushed_old_results ? seal_of(status, 0) : 0);
    ledger_append(self->manifests.entries, line, slot);
    return true;
}

static bool may_take_from_other_source(const folder *self) {
    const store_options *options = &self->base.options;
    return options->overwrite || (options->prune && options->all_listed);
}

static admission judge_listed(folder *self, input *item, const char *target, const struct stat *status,
                              ledger_slot *slot, failure *why) {
    if (slot->folder.summary && !self->base.options.overwrite &&
        slot->folder.summary == summary_of_input(item, seal_of(status, 0)))
        return ADMIT_FINISHED;
    manifest_entry entry = {0};
    if (!ledger_read(self->manifests.entries, slot->line, &entry)) {
        fail(why, "%s could not be read back; run again", self->manifests.own_path);
        return ADMIT_REFUSED;
    }
    const source_state state = source_compare(&entry, item);
    admission verdict = ADMIT_TO_DO;
    if (state == SOURCE_OTHER && (item->error || (!item->is_piped && !input_stamp(item)))) {
        input_disown(item, "there is no such file"); // it has no result to take the name with
    } else if (state == SOURCE_OTHER && !may_take_from_other_source(self)) {
        if (entry.is_stream && item->is_piped)
            fail(why, "%s is the result of other bytes that were piped; write elsewhere, or add --overwrite", target);
        else
            fail(why, "%s is the result of %s; add --full-names to keep both, or --overwrite to replace it", target,
                 entry.source);
        verdict = ADMIT_REFUSED;
    } else if (state != SOURCE_OTHER && !self->base.options.overwrite) {
        if (!manifest_entry_agrees(&entry, self->base.options.settings, why))
            verdict = ADMIT_REFUSED;
        else if (state == SOURCE_SAME && !entry_is_stale(&entry, item, self->base.options.settings) &&
                 confirm(self, &entry, item, target, status, slot))
            verdict = ADMIT_FINISHED;
    }
    manifest_entry_free(&entry);
    return verdict;
}

#define IN_THE_WAY "%s is in the way, and no manifest lists it as glmvis's; move it, or write elsewhere"

// The last word on a file that no manifest lists comes in the commit, which has the new result to hold it against.
static bool may_replace_unlisted(const folder *self, const char *target, const struct stat *status) {
    const folder_manifests *manifests = &self->manifests;
    return S_ISREG(status->st_mode) &&
           (status->st_size == 0 || manifests->conflict ||
            (manifests->any_existed && result_file_may_be_ours(target, self->base.options.kind)));
}

static admission judge(folder *self, input *item, ledger_slot *slot, failure *why) {
    char *target = target_of(self, item->name);
    struct stat status;
    admission verdict = ADMIT_TO_DO;
    const bool is_first = self->was_absent && !slot->position && !slot->line.length;
    item->replaces = !is_first && lstat(target, &status) == 0;
    if (!item->replaces) {
        slot->has_result = false;
    } else if (slot->has_result && S_ISREG(status.st_mode)) {
        verdict = judge_listed(self, item, target, &status, slot, why);
    } else if (S_ISDIR(status.st_mode)) {
        slot->has_result = false;
        input_fail(item, "a folder has its output's name; move that, or write elsewhere");
    } else if (!may_replace_unlisted(self, target, &status)) {
        fail(why, IN_THE_WAY, target);
        verdict = ADMIT_REFUSED;
    }
    free(target);
    return verdict;
}

static admission admit_locked(folder *self, input *item, failure *why) {
    if (item->page.number) ledger_forget_failed_document(self->manifests.entries, item->name);
    ledger_slot slot;
    const char *holder = ledger_get(self->manifests.entries, item->name, &slot);
    if (slot.position && slot.folder.claimant != claimant_of(item)) {
        fail(why, "its output %s/%s%s is also that of %s; %s", self->base.options.path, item->name, self->extension,
             holder,
             strcmp(holder, item->path) ? "add --full-names, or write them to different folders"
                                        : "an archive that repeats a name fits only in a matrix, such as all.npy");
        return ADMIT_REFUSED;
    }
    if (slot.position && !item->request) return ADMIT_REPEATED;
    // A live list may ask again, and the file may have changed since. So the earlier request is seen through first.
    while (slot.position && (slot.folder.busy || self->placing)) {
        pthread_cond_wait(&self->placed, &self->lock);
        ledger_get(self->manifests.entries, item->name, &slot);
    }
    const admission verdict = judge(self, item, &slot, why);
    if (verdict != ADMIT_REFUSED && item->name) claim(self, item, &slot, verdict == ADMIT_TO_DO);
    return verdict;
}

static admission admit(store *base, input *item, failure *why) {
    folder *self = (folder *)base;
    pthread_mutex_lock(&self->lock);
    const admission verdict = admit_locked(self, item, why);
    pthread_mutex_unlock(&self->lock);
    return verdict;
}

static bool is_member_finished(store *base, const char *key, const manifest_entry *entry, input *member) {
    folder *self = (folder *)base;
    char *target = target_of(self, key);
    ledger_slot slot;
    struct stat status;
    ledger_get(self->manifests.entries, key, &slot);
    const bool finished = !strcmp(key, member->name) && lstat(target, &status) == 0 && S_ISREG(status.st_mode) &&
                          confirm(self, entry, member, target, &status, &slot);
    if (slot.line.offset != entry->place.offset) ledger_put(self->manifests.entries, key, &slot, NULL);
    free(target);
    return finished;
}

static void claim_member(store *base, const char *key, const manifest_entry *entry, input *member) {
    (void)entry;
    folder *self = (folder *)base;
    ledger_slot slot;
    ledger_get(self->manifests.entries, key, &slot);
    claim(self, member, &slot, false);
}

static size_t admit_archive(store *base, input *archive) {
    folder *self = (folder *)base;
    pthread_mutex_lock(&self->lock);
    const size_t count = ledger_admit_archive(self->manifests.entries, archive, base,
                                              &(archive_rules){is_member_finished, claim_member});
    pthread_mutex_unlock(&self->lock);
    return count;
}

static cJSON *describe(store *base, const input *item) {
    static const char *const keys[] = {"width", "height", "grid_thw", "shape", "precision", "damage", NULL};
    folder *self = (folder *)base;
    ledger_slot slot;
    manifest_entry entry = {0};
    pthread_mutex_lock(&self->lock);
    ledger_get(self->manifests.entries, item->name, &slot);
    ledger_read(self->manifests.entries, slot.line, &entry);
    pthread_mutex_unlock(&self->lock);
    cJSON *object = cJSON_CreateObject();
    char *target = target_of(self, item->name);
    json_add_name(object, "path", item->path);
    json_add_name(object, "output", target);
    for (const char *const *key = keys; *key; key++)
        cJSON_AddItemToObject(object, *key, cJSON_DetachItemFromObjectCaseSensitive(entry.json, *key));
    manifest_entry_free(&entry);
    free(target);
    return object;
}

// Writing

// Whether the cause lies in this one name, and not in the disk.
static bool is_fault_of_name(int cause) {
    return cause == ENAMETOOLONG || cause == ENOTDIR || cause == EISDIR || cause == EINVAL || cause == EILSEQ ||
           cause == ELOOP || cause == EACCES || cause == EPERM;
}

static void fail_for_name(result *item, int cause) {
    if (!item->error) item->error = format_text("its output cannot have that name: %s", strerror(cause));
}

// Sets errno if it fails.
static bool open_staged(staged_file *file, char *target, failure *why) {
    // Another shard's --overwrite or --prune may remove the folder again while it is empty.
    for (int tries = 0; !staged_file_open(file, target, why); tries++) {
        if (errno != ENOENT || tries == 3) return false;
        char *slash = strrchr(target, '/');
        *slash = '\0';
        const bool made = make_folders(target, why);
        *slash = '/';
        if (!made) return false;
    }
    return true;
}

static bool begin(store *base, result *item, failure *why) {
    folder *self = (folder *)base;
    char *target = target_of(self, item->source.name);
    staged_file *file = allocated(malloc(sizeof *file));
    const bool opened = open_staged(file, target, why);
    const int cause = errno;
    free(target);
    if (!opened) {
        free(file);
        if (is_fault_of_name(cause)) fail_for_name(item, cause);
        return item->error;
    }
    item->file = file;
    pthread_mutex_lock(&self->writers_lock);
    arrput(self->unfinished, file);
    pthread_mutex_unlock(&self->writers_lock);
    result_aim(item, base, file->descriptor, file->path, AT_POSITION, true);
    return output_begin(&item->out, why);
}

static bool close_staged(folder *self, result *item, failure *why) {
    pthread_mutex_lock(&self->writers_lock);
    for (long i = 0; i < arrlen(self->unfinished); i++)
        if (self->unfinished[i] == item->file) arrdelswap(self->unfinished, i);
    pthread_mutex_unlock(&self->writers_lock);
    const bool is_whole = !item->error && output_end(&item->out, NULL, why);
    if (!is_whole) staged_file_discard(item->file);
    const bool closed = is_whole ? staged_file_close(item->file, why) : item->error != NULL;
    result_take_checksum(item);
    free(item->file);
    return closed;
}

static bool end(store *base, result *item, failure *why) {
    folder *self = (folder *)base;
    if (item->begun && !close_staged(self, item, why)) {
        result_free(item);
        return false;
    }
    committer_add(self->commits, item);
    return true;
}

// Committing

// A result in a group. Both names are NULL if it has failed.
typedef struct {
    result *item;
    char *target, *hidden;
    line_place line;
    bool entered;
} placement;

static bool flush_values(const folder *self, const placement *group, size_t count, failure *why) {
    if (count > MAX_FLUSHED_ONE_BY_ONE) return flush_disk(self->root, self->base.options.path, why);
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
        if (errno != ENOENT) fail_for_name(next->item, errno);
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
    claim(self, &item->source, &slot, false);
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
    return ledger_seal(self->manifests.entries, next->line, seal_of(&status, 0), why);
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

static bool commit_placements(folder *self, placement *group, size_t count, failure *why) {
    placement *const end = group + count;
    if (!flush_values(self, group, count, why) || !end_conflict(self, group, count, why)) return false;
    for (placement *next = group; next < end; next++) {
        if (next->hidden) check_target(self, next);
        if (!next->item->error) restore_permissions(self, next);
        enter(self, next);
    }
    if (!write_lines(self, why)) return false;
    for (placement *next = group; next < end; next++) next->entered = !next->item->error;
    for (placement *next = group; next < end; next++)
        if (next->entered && !place(self, next, why)) return false;
    return flush_names(self, group, count, why);
}

static bool commit(store *base, result **results, size_t count, failure *why) {
    folder *self = (folder *)base;
    placement *group = allocate(count * sizeof *group);
    for (size_t i = 0; i < count; i++) {
        group[i].item = results[i];
        if (results[i]->error) continue;
        group[i].target = target_of(self, results[i]->source.name);
        group[i].hidden = staged_name(group[i].target);
    }
    const bool committed = commit_placements(self, group, count, why);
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

// Opening and closing

static bool prune(folder *self, store_report *report, failure *why) {
    ledger *entries = self->manifests.entries;
    ledger_slot slot;
    bool removed = true;
    ledger_rewind(entries);
    for (const char *name, *note; removed && ledger_next(entries, &name, &slot, &note);) {
        manifest_entry entry;
        if (slot.position || !ledger_read(entries, slot.line, &entry)) continue;
        removed = result_file_remove(NULL, self->base.options.path, &entry, self->extension, why);
        report->pruned += removed && entry.has_result;
        ledger_drop(entries, entry.name, &slot);
        manifest_entry_free(&entry);
    }
    self->has_unflushed_names |= report->pruned > 0;
    return removed;
}

static bool close_locked(folder *self, run_ending ending, bool complete, store_report *report, failure *why) {
    const folder_manifests *manifests = &self->manifests;
    const char *root = self->base.options.path;
    if (manifests->is_hidden) return remove_file(manifests->hidden_path, why);
    if (ending == RUN_REFUSED && !manifests->any_existed && !ledger_has_entries(manifests->entries)) {
        unlink(manifests->own_path);
        if (self->was_absent) rmdir(root);
        return true;
    }
    const bool prunes = ending == RUN_ENDED && ledger_may_prune(&self->base.options, complete, report);
    if (ending == RUN_ENDED) ledger_name_stale_results(manifests->entries, self->base.options.settings, prunes);
    if (!ledger_write(manifests->entries, why) || (prunes && !prune(self, report, why))) return false;
    if (self->has_unflushed_names && !flush_disk(self->root, root, why)) return false;
    return ledger_flush(manifests->entries, why) && (ending != RUN_ENDED || ledger_compact(manifests->entries, why));
}

static bool close_folder(store *base, run_ending ending, bool complete, store_report *report, failure *why) {
    folder *self = (folder *)base;
    for (long i = 0; i < arrlen(self->unfinished); i++) staged_file_discard(self->unfinished[i]);
    if (!committer_finish(self->commits, why)) return false;
    // The lock is kept, so that a thread that is still admitting inputs writes nothing more.
    pthread_mutex_lock(&self->lock);
    return close_locked(self, ending, complete, report, why);
}

static bool open_root(folder *self, failure *why) {
    const char *root = self->base.options.path;
    self->was_absent = access(root, F_OK) != 0;
    if (!make_folders(root, why) || (self->was_absent && !flush_folder_of(root, why))) return false;
    self->root = open(root, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return self->root >= 0 || fail(why, "%s: %m", root);
}

store *folder_open(const store_options *options, failure *why) {
    static folder self = {.writers_lock = PTHREAD_MUTEX_INITIALIZER,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .placed = PTHREAD_COND_INITIALIZER};
    char *root = copy_text(options->path);
    for (size_t length = strlen(root); length > 1 && root[length - 1] == '/';) root[--length] = '\0';
    self.base = (store){.options = *options,
                        .disk = root,
                        .order = WRITE_IN_ANY_ORDER,
                        .resumable = true,
                        .admit = admit,
                        .admit_archive = admit_archive,
                        .describe = describe,
                        .begin = begin,
                        .end = end,
                        .close = close_folder};
    self.base.options.path = root;
    self.extension = format_extension(options->kind, options->settings->request.form.type);
    self.manifests = (folder_manifests){.root = root,
                                        .share = options->share,
                                        .header = manifest_header(options->kind, options->settings),
                                        .overwrite = options->overwrite,
                                        .on_entry = finish_placing,
                                        .context = &self};
    if (!open_root(&self, why) || !folder_manifests_open(&self.manifests, why)) return NULL;
    self.commits = committer_start(&self.base, commit, why);
    return self.commits ? &self.base : NULL;
}
