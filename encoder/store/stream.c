// Results one after another, in one file or down a pipe.
#include "encoder/store/store.h"

#include "base/allocate.h"

#include <unistd.h>

typedef struct {
    destination base;
    staged_file file;
    bool answers_failures; // so that a script that waits for a line after each path is not left waiting
    long end;              // of the results that are whole
} stream;

static bool begin(destination *base, result *item, failure *why) {
    const stream *self = (stream *)base;
    item->out = (output){base->kind, base->how, &item->what, self->file.descriptor, self->file.path, 0, 0};
    return output_begin(&item->out, why);
}

static bool answer_failure(const stream *self, const result *item, const char *error, failure *why) {
    cJSON *object = cJSON_CreateObject();
    json_add_name(object, "path", item->source.path);
    json_add_name(object, "error", error);
    return staged_file_put(&self->file, json_line(object), why);
}

static bool end(destination *base, result *item, const char *error, failure *why) {
    stream *self = (stream *)base;
    if (!item->begun) return !self->answers_failures || answer_failure(self, item, error, why);
    if (error && base->path)
        return (ftruncate(self->file.descriptor, self->end) == 0 &&
                lseek(self->file.descriptor, self->end, SEEK_SET) == self->end) ||
               fail_to_write(why, self->file.path);
    const bool ended = output_end(&item->out, error, why);
    self->end += (long)item->out.bytes;
    return ended;
}

static bool close_stream(destination *base, bool complete, failure *why) {
    stream *self = (stream *)base;
    if (!base->path) return true;
    return complete ? staged_file_commit(&self->file, why) : (staged_file_discard(&self->file), true);
}

destination *stream_open(const destination_options *options, failure *why) {
    stream *self = allocate(sizeof *self);
    self->file = (staged_file){.descriptor = STDOUT_FILENO, .path = "standard output"};
    if (options->path && !staged_file_open(&self->file, options->path, why)) return free(self), NULL;
    self->base = (destination){.kind = options->kind,
                               .how = options->how,
                               .path = self->file.hidden[0] ? self->file.hidden : NULL,
                               .in_order = true,
                               .begin = begin,
                               .end = end,
                               .close = close_stream};
    self->answers_failures = options->sources->is_live && options->kind == &json_format && !self->base.path;
    return &self->base;
}
