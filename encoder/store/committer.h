// Group commit: a thread takes the results that have ended since its last turn, and has the store flush and enter them
// together. The writers never wait for it, unless it falls far behind. Nor does the end of a run wait for a backlog.
#pragma once
#include "encoder/store/store.h"

typedef struct committer committer;

typedef enum {
    GROUP_ALONE,    // no other results wait, so a flush of the whole disk is quick
    GROUP_FOREMOST, // the oldest of a backlog, which its flush should leave alone
    GROUP_LEFTOVER, // the backlog at the end of a run; see the ledger's invariant 2
} group_kind;

// Flushes a group's results and enters them, in the order given. It may fail single ones by setting their errors.
typedef bool commit_function(store *target, result **group, size_t count, group_kind kind, failure *why);

committer *committer_start(store *target, commit_function *commit, failure *why);
// Takes over the result, and settles it after its group's commit.
void committer_add(committer *self, result *item);
// Commits what waits, and ends the thread. Fails if any commit did. Also takes NULL.
bool committer_finish(committer *self, failure *why);
