// The lines with which a folder answers a list on standard input: one for each path, in the list's order, whatever the
// order in which the results settle. Any thread may call these. They ignore NULL, and inputs that no list asked for.
#pragma once
#include "encoder/store/store.h"

typedef struct answers answers;

answers *answers_open(store *target);

// For each path of the list, as it is read. It waits if very many are unanswered.
void answers_expect(answers *self, const input *item);
// For each member of an archive or page of a document, whose one line waits for them all.
void answers_expect_member(answers *self, const input *member);
// For each of both, once it is finished or has failed. An archive brings the count of its images that were not read.
bool answers_give(answers *self, const input *item, const char *error, size_t unread_images, failure *why);
