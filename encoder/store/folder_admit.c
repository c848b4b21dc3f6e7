// Which inputs a folder has finished, and whether one may have its name.
#include "base/allocate.h"
#include "encoder/store/folder.h"
#include "encoder/store/result_file.h"

#include <string.h>

static uint64_t claimant_of(const input *item) {
    char *source = input_source(item);
    const uint64_t hash = XXH3_64bits_withSeed(source, strlen(source), item->within.index);
    free(source);
    return hash;
}

void folder_claim(folder *self, const input *item, ledger_slot *slot, bool busy) {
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

// The last word on a file that no manifest lists comes in the commit, which has the new result to hold it against.
static bool may_replace_unlisted(const folder *self, const char *target, const struct stat *status) {
    const folder_manifests *manifests = &self->manifests;
    return S_ISREG(status->st_mode) &&
           (status->st_size == 0 || manifests->conflict ||
            (manifests->any_existed && result_file_may_be_ours(target, self->base.options.kind)));
}

static admission judge(folder *self, input *item, ledger_slot *slot, failure *why) {
    char *target = folder_target(self, item->name);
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
    if (verdict != ADMIT_REFUSED && item->name) folder_claim(self, item, &slot, verdict == ADMIT_TO_DO);
    return verdict;
}

admission folder_admit(store *base, input *item, failure *why) {
    folder *self = (folder *)base;
    pthread_mutex_lock(&self->lock);
    const admission verdict = admit_locked(self, item, why);
    pthread_mutex_unlock(&self->lock);
    return verdict;
}

static bool is_member_finished(store *base, const char *key, const manifest_entry *entry, input *member) {
    folder *self = (folder *)base;
    char *target = folder_target(self, key);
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
    folder_claim(self, member, &slot, false);
}

size_t folder_admit_archive(store *base, input *archive) {
    folder *self = (folder *)base;
    pthread_mutex_lock(&self->lock);
    const size_t count = ledger_admit_archive(self->manifests.entries, archive, base,
                                              &(archive_rules){is_member_finished, claim_member});
    pthread_mutex_unlock(&self->lock);
    return count;
}
