// Which inputs need work: has the store admit each, and opens documents, and the archives that it has not finished.
#include "base/allocate.h"
#include "encoder/commands/encode/queue.h"

static void count_finished(pipeline *self, size_t count) {
    pthread_mutex_lock(&self->lock);
    self->outcome.counts.finished_before += count;
    pthread_mutex_unlock(&self->lock);
}

// Returns the count of its images if they are all finished, and otherwise 0.
static size_t admit_archive(pipeline *self, input *archive) {
    store *target = self->options.target;
    const size_t count = target->admit_archive && !archive->admitted ? target->admit_archive(target, archive) : 0;
    archive->admitted = true;
    self->options.sources->found += count;
    count_finished(self, count);
    return count;
}

static admission admit(pipeline *self, input *item, failure *why) {
    store *target = self->options.target;
    if (!target->admit || !item->name || item->admitted) return ADMIT_TO_DO;
    item->admitted = true;
    const admission verdict = target->admit(target, item, why);
    if (verdict == ADMIT_FINISHED) count_finished(self, 1);
    return verdict;
}

// What is piped is known by its bytes, so it waits for its turn.
static admission admit_listed(pipeline *self, input *item, failure *why) {
    if (item->is_piped) return ADMIT_TO_DO;
    if (item->kind == INPUT_ARCHIVE) return admit_archive(self, item) ? ADMIT_FINISHED : ADMIT_TO_DO;
    return admit(self, item, why);
}

bool admit_listed_inputs(pipeline *self, failure *why) {
    const store *target = self->options.target;
    inputs *sources = self->options.sources;
    if (!target->admit) return true;
    input_list to_do = {0};
    admission verdict = ADMIT_TO_DO;
    input_list_rewind(&sources->listed);
    for (input item;
         verdict != ADMIT_REFUSED && !*target->options.cancelled && input_list_next(&sources->listed, &item);
         input_free(&item)) {
        verdict = admit_listed(self, &item, why);
        if (verdict == ADMIT_REFUSED) fail(why, "%s: %s", item.path, why->text);
        if (verdict == ADMIT_TO_DO) input_list_add(&to_do, &item);
    }
    input_list_free(&sources->listed);
    sources->listed = to_do;
    return verdict != ADMIT_REFUSED && !*target->options.cancelled;
}

static void answer(pipeline *self, const input *item, size_t unread_images) {
    failure why;
    if (!answers_give(self->replies, item, NULL, unread_images, &why)) pipeline_stop(self, &why);
}

static bool next_member(pipeline *self, input *out) {
    if (!self->members.whole.path) return false;
    const input archive = {.kind = INPUT_ARCHIVE, .request = self->members.whole.request};
    const bool found = inputs_next_member(self->options.sources, &self->members, out);
    if (found)
        answers_expect_member(self->replies, out);
    else
        answer(self, &archive, 0);
    return found;
}

static bool next_expanded(pipeline *self, input *out) {
    while (!next_member(self, out)) {
        if (!inputs_next(self->options.sources, out)) return false;
        answers_expect(self->replies, out);
        if (!inputs_has_members(self->options.sources, out)) return true;
        const size_t finished = out->kind == INPUT_ARCHIVE ? admit_archive(self, out) : 0;
        if (finished) {
            answer(self, out, finished);
            input_free(out);
        } else {
            self->members = (members){.whole = *out};
        }
    }
    return true;
}

bool next_admitted(pipeline *self, input *out) {
    for (failure why; next_expanded(self, out); input_free(out)) {
        const admission verdict = admit(self, out, &why);
        // The name is another's, so the failure is reported without being entered under it.
        if (verdict == ADMIT_REFUSED) {
            input_disown(out, why.text);
            self->any_unaccounted = true;
        }
        if (verdict == ADMIT_TO_DO || verdict == ADMIT_REFUSED) return true;
        answer(self, out, 0);
    }
    return false;
}
