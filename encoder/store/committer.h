// Group commit: a thread takes all the results that have ended since its last turn, and has the store flush and enter
// them together. The writers never wait for the disk, unless it falls far behind.
#pragma once
#include "encoder/store/store.h"

typedef struct committer committer;

// Makes a group's results durable and enters them, in the order given. It may fail single ones by setting their errors.
typedef bool commit_function(store *target, result **group, size_t count, failure *why);

committer *committer_start(store *target, commit_function *commit, failure *why);
// Takes over the result, and settles it after its group's commit.
void committer_add(committer *self, result *item);
// Commits what waits, and ends the thread. Fails if any commit did. Also takes NULL.
bool committer_finish(committer *self, failure *why);
