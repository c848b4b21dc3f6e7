#include "encoder/sources/archive_check.h"

#include "base/allocate.h"
#include "base/threads.h"
#include "encoder/sources/tar.h"

struct archive_check {
    input archive;
    membership first;
    taken_kinds taken;
    pthread_t thread;
    bool has_thread, is_sound;
    failure why;
};

static void *check(void *argument) {
    archive_check *self = argument;
    input_stamp(&self->archive);
    tar *reader = tar_open(self->archive.path, &self->why);
    tar_member member;
    tar_step step = TAR_DAMAGED;
    int64_t count = 0;
    bool has_more = false; // that another option would take, or that a later run has to tell of
    while (reader && (step = tar_next(reader, &member, &self->why)) == TAR_FILE) {
        if (kind_is_taken(member.kind, self->taken))
            count += shard_includes_member(self->first.share, &self->archive, member.name);
        else
            has_more |= member.kind != FILE_SIDECAR && member.kind != FILE_HIDDEN;
    }
    tar_close(reader);
    self->first.count = step == TAR_END && !has_more ? count : 0;
    self->first.archive_bytes = self->archive.seen.size;
    self->is_sound = step != TAR_DAMAGED;
    return NULL;
}

archive_check *archive_check_start(const input *archive, shard share, taken_kinds taken) {
    archive_check *self = allocate(sizeof *self);
    self->archive = (input){.kind = INPUT_ARCHIVE, .path = copy_text(archive->path), .name = copy_text(archive->name)};
    self->first.share = share;
    self->taken = taken;
    self->has_thread = thread_start(&self->thread, check, self, &(failure){0});
    return self;
}

bool archive_check_finish(membership *first, input *archive, archive_check *self, failure *why) {
    if (self->has_thread) pthread_join(self->thread, NULL);
    // It may have been replaced since, as by a download that was still going on.
    const stamp checked = self->archive.seen;
    input_stamp(archive);
    if (!self->has_thread || archive->seen.size != checked.size || archive->seen.modified_ns != checked.modified_ns)
        check(self);
    *first = self->first;
    *why = self->why;
    const bool is_sound = self->is_sound;
    input_free(&self->archive);
    free(self);
    return is_sound;
}
