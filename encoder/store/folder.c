// A file for each image, in a tree that mirrors the inputs.
//
// A result is written under a hidden name, entered in the manifest, and only then renamed. So wherever a run is
// killed, a file that the manifest does not list is someone else's, and an entry without its file is simply redone.
#include "encoder/store/store.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/store/ledger.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

// Which input has an output name in this run.
typedef struct {
    uint64_t source; // a hash of its absolute path
    bool busy;       // admitted and not yet ended
} claim;

typedef struct {
    destination base;
    const char *extension;
    bool overwrite, was_absent;
    pthread_mutex_t lock; // of what follows
    manifest *entries;
    sorted_map *claims;       // by name
    staged_file **unfinished; // a growing array
} folder;

static char *target_of(const folder *self, const input *item) {
    return format_text("%s/%s%s", self->base.path, item->name, self->extension);
}

static claim claim_of(const input *item, bool busy) {
    char *source = input_source(item);
    const claim made = {XXH3_64bits(source, strlen(source)), busy};
    free(source);
    return made;
}

// Fails if another input has the name.
static bool claim_name(folder *self, const input *item, claim *held) {
    const claim wanted = claim_of(item, false);
    if (map_get(self->claims, item->name, held)) return held->source == wanted.source && item->kind != INPUT_MEMBER;
    *held = wanted;
    map_put(self->claims, item->name, held, NULL);
    return true;
}

static void set_busy(folder *self, const input *item, bool busy) {
    const claim held = claim_of(item, busy);
    map_put(self->claims, item->name, &held, NULL);
}

static bool fail_as_shared(const folder *self, const input *item, const char *other, failure *why) {
    return fail(why,
                "its output %s/%s%s is also that of %s; encode the folder that holds both, or write them to "
                "different folders",
                self->base.path, item->name, self->extension, other);
}

// Decides about an input whose output exists.
static admission judge(folder *self, input *item, const char *target, const struct stat *status, failure *why) {
    manifest_entry entry = {0};
    admission verdict = ADMIT_REFUSED;
    item->replaces = true;
    if (!manifest_find(self->entries, item->name, &entry) || !entry.done || !S_ISREG(status->st_mode)) {
        fail(why, "%s is in the way, and no manifest lists it as glmvis's; move it, or write elsewhere", target);
    } else if (self->overwrite) {
        verdict = ADMIT_TO_DO;
    } else {
        const source_state state = manifest_entry_compare(&entry, item);
        if (state == SOURCE_OTHER)
            fail(why, "%s is the result of %s; add --overwrite to replace it, or write elsewhere", target,
                 entry.source);
        else if (manifest_entry_sampled_alike(&entry, self->base.how, why))
            verdict = state == SOURCE_SAME && status->st_size == entry.bytes ? ADMIT_FINISHED : ADMIT_TO_DO;
    }
    manifest_entry_free(&entry);
    return verdict;
}

static admission admit_named(folder *self, input *item, failure *why) {
    claim held;
    if (!claim_name(self, item, &held)) return fail_as_shared(self, item, "an earlier input", why), ADMIT_REFUSED;
    if (held.busy) return ADMIT_REPEATED;
    char *target = target_of(self, item);
    struct stat status;
    admission verdict = ADMIT_TO_DO;
    if (strlen(basename(target)) > NAME_MAX) {
        if (!item->error) item->error = format_text("its name is too long to take %s; shorten it", self->extension);
    } else if (!(self->was_absent && item->listed) && lstat(target, &status) == 0) {
        verdict = judge(self, item, target, &status, why);
    }
    free(target);
    if (verdict == ADMIT_TO_DO) set_busy(self, item, true);
    return verdict;
}

static admission admit(destination *base, input *item, failure *why) {
    folder *self = (folder *)base;
    if (!item->name) return ADMIT_TO_DO;
    pthread_mutex_lock(&self->lock);
    const admission verdict = admit_named(self, item, why);
    pthread_mutex_unlock(&self->lock);
    return verdict;
}

static bool begin(destination *base, result *item, failure *why) {
    folder *self = (folder *)base;
    char *target = target_of(self, &item->source), *slash = strrchr(target, '/');
    *slash = '\0';
    const bool has_place = !strchr(item->source.name, '/') || access(target, F_OK) == 0 || make_folders(target, why);
    *slash = '/';
    staged_file *file = allocate(sizeof *file);
    const bool opened = has_place && staged_file_open(file, target, why);
    free(target);
    if (!opened) return free(file), false;
    pthread_mutex_lock(&self->lock);
    arrput(self->unfinished, item->file = file);
    pthread_mutex_unlock(&self->lock);
    item->out = (output){base->kind, base->how, &item->what, file->descriptor, file->path, 0, 0};
    return output_begin(&item->out, why);
}

// A failure leaves an earlier result in place unless the input has changed since: it may only be out of reach.
static bool keeps_earlier_result(folder *self, const input *item) {
    manifest_entry entry;
    if (!item->replaces || !manifest_find(self->entries, item->name, &entry)) return false;
    const bool keeps = manifest_entry_compare(&entry, item) != SOURCE_CHANGED;
    manifest_entry_free(&entry);
    return keeps;
}

static bool enter(folder *self, const result *item, const char *error, failure *why) {
    const input *source = &item->source;
    pthread_mutex_lock(&self->lock);
    bool entered = error && keeps_earlier_result(self, source);
    pthread_mutex_unlock(&self->lock);
    if (entered) return true;

    // The earlier result goes first, or a kill could leave it standing under the new entry.
    char *target = target_of(self, source);
    entered = !source->replaces || unlink(target) == 0 || errno == ENOENT || fail_to_write(why, target);
    free(target);
    if (!entered) return false;

    cJSON *line = manifest_line(source, &item->what, error, self->base.how);
    if (!error) cJSON_AddNumberToObject(line, "bytes", (double)item->out.bytes);
    pthread_mutex_lock(&self->lock);
    entered = manifest_append(self->entries, source->name, line, NULL, why);
    pthread_mutex_unlock(&self->lock);
    return entered;
}

static bool end(destination *base, result *item, const char *error, failure *why) {
    folder *self = (folder *)base;
    if (!item->source.name) return true;
    bool ended = (error || output_end(&item->out, NULL, why)) && enter(self, item, error, why);
    if (ended && !error)
        ended = staged_file_commit(item->file, why);
    else if (item->file)
        staged_file_discard(item->file);

    pthread_mutex_lock(&self->lock);
    set_busy(self, &item->source, false);
    for (long i = 0; i < arrlen(self->unfinished); i++)
        if (self->unfinished[i] == item->file) arrdelswap(self->unfinished, i);
    pthread_mutex_unlock(&self->lock);
    free(item->file);
    return ended;
}

static bool close_folder(destination *base, bool complete, failure *why) {
    folder *self = (folder *)base;
    pthread_mutex_lock(&self->lock);
    while (arrlen(self->unfinished)) staged_file_discard(arrpop(self->unfinished));
    const bool closed = !complete || manifest_compact(self->entries, why);
    pthread_mutex_unlock(&self->lock);
    return closed;
}

static void fail_as_listed_twice(const folder *self, const input_list *listed, const input *item, failure *why) {
    input other;
    input_list_rewind(listed);
    while (input_list_next(listed, &other) && (!other.name || strcmp(other.name, item->name) != 0)) input_free(&other);
    fail_as_shared(self, item, other.path, why);
    fail(why, "%s: %s", item->path, why->text);
    input_free(&other);
}

static bool claim_listed(folder *self, const input_list *listed, failure *why) {
    bool claimed = true;
    input_list_rewind(listed);
    for (input item; claimed && input_list_next(listed, &item); input_free(&item)) {
        claimed = !item.name || claim_name(self, &item, &(claim){0});
        if (!claimed) fail_as_listed_twice(self, listed, &item, why);
    }
    return claimed;
}

static int is_manifest(const struct dirent *entry) {
    return !fnmatch("manifest?(.+([0-9])-of-+([0-9])).jsonl", entry->d_name, FNM_EXTMATCH);
}

// Shards take turns here. Once one has been through, the folder holds nothing that was made with other settings.
static bool open_manifests(folder *self, shard share, failure *why) {
    const char *root = self->base.path;
    char *lock_path = format_text("%s/.glmvis.lock", root), *own_name = shard_path(share, "manifest.jsonl");
    char *own_path = format_text("%s/%s", root, own_name), **others = NULL;
    cJSON *header = manifest_header(self->base.kind, self->base.how);
    struct dirent **found = NULL;

    const int lock = open_locked(lock_path, true, root, why);
    const int count = lock < 0 ? 0 : scandir(root, &found, is_manifest, alphasort);
    bool opened = lock >= 0 && (count >= 0 || fail(why, "%s: %m", root));
    for (int i = 0; i < count; i++) {
        arrput(others, format_text("%s/%s", root, found[i]->d_name));
        opened = opened && manifest_vet(others[i], header, self->overwrite, root, why);
        free(found[i]);
    }
    opened = opened && (self->entries = manifest_open(own_path, header, why));
    if (lock >= 0) unlink(lock_path), close(lock);

    for (int i = 0; i < count; i++) {
        if (opened && strcmp(others[i], own_path) != 0 && access(others[i], F_OK) == 0)
            opened = manifest_adopt(self->entries, others[i], share, why);
        free(others[i]);
    }
    free(found), arrfree(others), cJSON_Delete(header), free(own_path), free(own_name), free(lock_path);
    return opened;
}

destination *folder_open(const destination_options *options, failure *why) {
    static folder self = {.lock = PTHREAD_MUTEX_INITIALIZER};
    char *root = copy_text(options->path);
    for (size_t length = strlen(root); length > 1 && root[length - 1] == '/';) root[--length] = '\0';
    self.base = (destination){.kind = options->kind,
                              .how = options->how,
                              .path = root,
                              .resumable = true,
                              .admit = admit,
                              .begin = begin,
                              .end = end,
                              .close = close_folder};
    self.extension = format_extension(options->kind, options->how->form.type);
    self.overwrite = options->overwrite;
    self.was_absent = access(root, F_OK) != 0;
    self.claims = map_open(sizeof(claim), MAP_MEMORY_BYTES);
    const bool opened = claim_listed(&self, &options->sources->listed, why) && make_folders(root, why) &&
                        open_manifests(&self, options->sources->options->share, why);
    return opened ? &self.base : NULL;
}
