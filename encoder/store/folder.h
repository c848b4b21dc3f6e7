// A file for each image, in a tree that mirrors the inputs.
//
// A result is written under a hidden name. Its group's commit flushes it, enters it in the ledger, renames it and seals
// it, in that order; one that is not flushed is not sealed. So a file that no manifest lists is someone else's, unless
// a power cut took its line; and then it is replaced only by a result that holds every byte that it does.
//
// This header is for folder.c, folder_admit.c and folder_commit.c.
#pragma once
#include "encoder/store/committer.h"
#include "encoder/store/folder_manifests.h"

#include <pthread.h>

typedef struct {
    store base;
    const char *extension;
    bool was_absent;
    int root; // a descriptor
    committer *commits;
    // The committer's.
    sorted_map *permissions; // of the results that --overwrite has removed
    bool has_unflushed_names;
    bool leaves_backlog; // the last group is entered unflushed

    pthread_mutex_t writers_lock; // of what follows
    staged_file **unfinished;     // a growing array

    pthread_mutex_t lock; // of what follows
    pthread_cond_t placed;
    folder_manifests manifests;
    bool placing; // a group is entered, and its files do not have their names yet
    bool has_flushed_old_results;
} folder;

#define IN_THE_WAY "%s is in the way, and no manifest lists it as glmvis's; move it, or write elsewhere"

// folder.c

// The path of the result with this name. The caller frees it.
char *folder_target(const folder *self, const char *name);
void folder_fail_for_name(result *item, int cause);

// folder_admit.c

admission folder_admit(store *base, input *item, failure *why);
size_t folder_admit_archive(store *base, input *archive);
// Gives the input its name for this run. Call it with the lock.
void folder_claim(folder *self, const input *item, ledger_slot *slot, bool busy);

// folder_commit.c

commit_function folder_commit;
