// Opens and closes a folder, and writes its results under their hidden names.
#include "encoder/store/folder.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/store/result_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

char *folder_target(const folder *self, const char *name) {
    return JOIN_TEXTS(self->base.options.path, "/", name, self->extension);
}

// A run that was killed between a line and its rename left the result under its hidden name.
static void finish_placing(void *context, const manifest_entry *entry) {
    if (!entry->has_result || !entry->checksum || entry->seal) return;
    char *target = folder_target(context, entry->name), *hidden = staged_name(target);
    if (result_file_is_whole(&(uint64_t){0}, hidden, entry)) rename(hidden, target);
    free(hidden);
    free(target);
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
    char *target = folder_target(self, item->name);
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

void folder_fail_for_name(result *item, int cause) {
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
    char *target = folder_target(self, item->source.name);
    staged_file *file = allocated(malloc(sizeof *file));
    const bool opened = open_staged(file, target, why);
    const int cause = errno;
    free(target);
    if (!opened) {
        free(file);
        if (is_fault_of_name(cause)) folder_fail_for_name(item, cause);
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
    if (self->has_unflushed_names && !self->leaves_backlog && !flush_disk(self->root, root, why)) return false;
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
                        .admit = folder_admit,
                        .admit_archive = folder_admit_archive,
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
    self.commits = committer_start(&self.base, folder_commit, why);
    return self.commits ? &self.base : NULL;
}
