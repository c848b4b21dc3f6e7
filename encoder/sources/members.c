// Takes an archive or a document apart into the inputs that it stands for.
#include "encoder/sources/inputs.h"

#include "base/allocate.h"
#include "encoder/sources/pages.h"
#include "encoder/sources/pipe.h"

#include <unistd.h>

// While one archive is read, the next is checked, so that the tower does not wait for that.
static void check_next_archive(inputs *self) {
    input *ahead = &self->ahead;
    if (ahead->path || !input_list_next(&self->listed, ahead) || ahead->kind != INPUT_ARCHIVE || ahead->is_piped)
        return;
    self->check_ahead = archive_check_start(ahead, self->options->share, self->options->taken);
    self->checked_position = ahead->position;
}

static bool open_checked(members *open, input *archive, archive_check *check, failure *why) {
    if (archive_check_finish(&open->next, archive, check, why)) open->reader = tar_open(archive->path, why);
    return open->reader;
}

// Nothing tells a later run that it gets the same stream, so the members are not counted for that.
static bool open_piped(const inputs *self, members *open, failure *why) {
    const int spool = pipe_spool(&open->whole, why);
    if (spool < 0) return false;
    input copy = {.kind = INPUT_ARCHIVE, .path = format_text("/proc/self/fd/%d", spool)};
    const bool opened = open_checked(open, &copy, archive_check_start(&copy, (shard){0}, self->options->taken), why);
    open->next = (membership){.share = open->whole.is_assigned ? (shard){0} : self->options->share};
    input_free(&copy);
    close(spool);
    return opened;
}

static bool open_archive(inputs *self, members *open, failure *why) {
    if (open->whole.is_piped) return open_piped(self, open, why);
    const bool is_under_way = self->check_ahead && self->checked_position == open->whole.position;
    archive_check *check = is_under_way ? self->check_ahead
                                        : archive_check_start(&open->whole, self->options->share, self->options->taken);
    if (is_under_way) self->check_ahead = NULL;
    const bool opened = open_checked(open, &open->whole, check, why);
    if (!self->check_ahead) check_next_archive(self);
    return opened;
}

static void pass_over_member(inputs *self, const members *open, const tar_member *member) {
    char *path = JOIN_TEXTS(open->whole.path, "/", member->name);
    passed_over_add(&self->passed_over, member->kind, path);
    free(path);
}

static void take_member(inputs *self, members *open, const tar_member *member, input *out) {
    *out = input_of_member(&open->whole, member->name, open->next);
    out->seen.size = member->size;
    open->next.index++;
    failure why;
    if (tar_read(open->reader, &out->file, &why)) {
        if (out->is_piped) input_checksum(out);
        input_take_kind(out, member->kind == FILE_VIDEO ? FILE_VIDEO : kind_by_content(contents_span(&out->file)),
                        self->options->pages);
    } else {
        input_fail(out, why.text);
        out->hides_more = kind_may_hold_several(member->kind);
    }
    open->ended = tar_is_broken(open->reader);
    self->incomplete |= open->ended || out->hides_more;
}

// Fails with an empty text at the end of a whole archive.
static bool read_member(inputs *self, members *open, input *out, failure *why) {
    if (!open->reader && !open_archive(self, open, why)) return false;
    for (tar_member member; tar_next(open->reader, &member, why) == TAR_FILE;) {
        if (!kind_is_taken(member.kind, self->options->taken)) {
            pass_over_member(self, open, &member);
            continue;
        }
        self->found++;
        if (!shard_includes_member(open->next.share, &open->whole, member.name)) continue;
        take_member(self, open, &member, out);
        if (!input_lacks_pages(out)) return true;
        self->found--;
        passed_over_add(&self->passed_over, FILE_WITHOUT_PAGES, out->path);
        input_free(out);
    }
    return false;
}

static bool next_page(inputs *self, members *open, input *document, input *out) {
    while (open->next_page < document->pages.count) {
        *out = input_of_page(document, open->next_page++);
        self->found++;
        if (document->is_assigned || shard_includes(self->options->share, out->name)) return true;
        input_free(out);
    }
    return false;
}

static bool next_in_archive(inputs *self, members *open, input *out) {
    if (next_page(self, open, &open->document, out)) return true;
    input_free(&open->document);
    failure why = {0};
    if (!open->ended && read_member(self, open, out, &why)) {
        if (out->kind != INPUT_DOCUMENT) return true;
        open->document = *out;
        open->next_page = 0;
        return next_page(self, open, &open->document, out);
    }
    if (!why.text[0]) return false;
    *out = input_of_failure(open->whole.path, why.text);
    out->request = open->whole.request;
    open->ended = self->incomplete = true;
    return true;
}

bool inputs_next_member(inputs *self, members *open, input *out) {
    if (open->whole.kind == INPUT_DOCUMENT ? next_page(self, open, &open->whole, out)
                                           : next_in_archive(self, open, out)) {
        out->position = open->whole.position + ++open->given;
        return true;
    }
    tar_close(open->reader);
    input_free(&open->whole);
    *open = (members){0};
    return false;
}
