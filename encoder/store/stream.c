// Results one after another, in one file or down a pipe.
#include "base/allocate.h"
#include "base/staged_file.h"
#include "encoder/store/store.h"

#include <sys/param.h>
#include <unistd.h>

typedef struct {
    store base;
    staged_file file;
    bool answers_failures; // so that a script that waits for a line after each path is not left waiting
    long end;              // of the results that are whole
    bool any_failed;
} stream;

static bool begin(store *base, result *item, failure *why) {
    const stream *self = (stream *)base;
    result_aim(item, base, self->file.descriptor, self->file.path, AT_POSITION, false);
    return output_begin(&item->out, why);
}

// Moves the file's bytes from `start` on towards its end.
static bool make_room(const staged_file *file, long start, long end, long room, failure *why) {
    char block[1 << 16];
    for (long size; (size = MIN(end - start, (long)sizeof block)) > 0; end -= size) {
        if (!read_all(file->descriptor, block, size, end - size)) return fail_to_write(why, file->path);
        if (!write_all(file->descriptor, block, size, end - size + room, file->path, why)) return false;
    }
    return true;
}

// Damage is found after the header has been written. A file has no manifest to record it, so it gets a new header.
static bool record_damage(const stream *self, const output *out, failure *why) {
    if (!out->what->damage || !self->base.disk || !out->kind->has_record || out->kind->is_text) return true;
    description before = *out->what;
    before.damage = NULL;
    size_t old_size, size;
    free(out->kind->header(&old_size, &before, out->settings));
    char *header = out->kind->header(&size, out->what, out->settings);
    const bool written =
        (size == old_size || make_room(&self->file, (long)old_size, (long)out->bytes, (long)(size - old_size), why)) &&
        write_all(self->file.descriptor, header, size, 0, self->file.path, why);
    free(header);
    return written;
}

static bool finish(stream *self, result *item, failure *why) {
    self->any_failed |= item->error != NULL;
    if (!item->begun)
        return !self->answers_failures ||
               staged_file_put(&self->file, json_line(json_of_failure(item->source.path, item->error)), why);
    if (item->error && self->base.disk)
        return (ftruncate(self->file.descriptor, self->end) == 0 &&
                lseek(self->file.descriptor, self->end, SEEK_SET) == self->end) ||
               fail_to_write(why, self->file.path);
    const bool ended = output_end(&item->out, item->error, why) && record_damage(self, &item->out, why);
    self->end += (long)item->out.bytes;
    return ended;
}

static bool end(store *base, result *item, failure *why) {
    const bool finished = finish((stream *)base, item, why);
    if (finished)
        store_settle(base, item);
    else
        result_free(item);
    return finished;
}

static bool close_stream(store *base, run_ending ending, bool complete, store_report *report, failure *why) {
    (void)complete;
    (void)report;
    stream *self = (stream *)base;
    if (!base->disk) return true;
    // An earlier file is not replaced by one that holds nothing because every input failed.
    if (ending == RUN_ENDED && (self->end > 0 || !self->any_failed)) return staged_file_commit(&self->file, why);
    staged_file_discard(&self->file);
    return true;
}

store *stream_open(const store_options *options, failure *why) {
    stream *self = allocate(sizeof *self);
    self->file = (staged_file){.descriptor = STDOUT_FILENO, .path = "standard output"};
    if (options->path && !staged_file_open(&self->file, options->path, why)) {
        free(self);
        return NULL;
    }
    self->base = (store){.options = *options,
                         .disk = self->file.hidden[0] ? self->file.hidden : NULL,
                         .order = WRITE_ONE_AT_A_TIME,
                         .begin = begin,
                         .end = end,
                         .close = close_stream};
    self->answers_failures = options->is_live && options->kind == &json_format && !self->base.disk;
    return &self->base;
}
