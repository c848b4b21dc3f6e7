#include "encoder/sources/pipe.h"

#include "base/allocate.h"
#include "base/files.h"
#include "encoder/sources/file_kind.h"
#include "encoder/sources/pages.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

// Long enough for a writer that a shell starts beside glmvis.
enum { PIPE_WAIT_MS = 2000 };

static bool open_pipe(input *self, bool patient, failure *why) {
    if (!strcmp(self->path, "-")) return true;
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    self->pipe = open(self->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (self->pipe < 0) return fail(why, "%m");
    poll(&(struct pollfd){.fd = self->pipe, .events = POLLIN}, 1, patient ? -1 : PIPE_WAIT_MS);
    fcntl(self->pipe, F_SETFL, 0);
    return true;
}

static void close_pipe(input *self) {
    if (self->pipe > STDIN_FILENO) close(self->pipe);
    self->pipe = STDIN_FILENO;
}

static bool read_whole(input *self, file_kind kind, const page_ranges *wanted, failure *why) {
    if (!contents_read(&self->file, self->pipe, 0, MAX_IMAGE_FILE_BYTES, why)) return false;
    self->seen = (stamp){.size = (int64_t)self->file.size};
    input_checksum(self); // there is no second chance
    if (image_is_joined(contents_span(&self->file).data, self->file.size))
        return fail(why, "it holds several images, one after another; pipe them as a tar file, or pipe their paths to "
                         "--files-from -");
    input_take_kind(self, kind, wanted);
    return true;
}

static bool read_stream(input *self, const page_ranges *wanted, bool patient, failure *why) {
    if (!open_pipe(self, patient, why) || !contents_read_start(&self->file, self->pipe, SIGNATURE_BYTES, why))
        return false;
    if (!self->file.size && self->pipe != STDIN_FILENO) return fail(why, "it is a pipe that nothing writes to");
    const file_kind kind = kind_by_content(contents_span(&self->file));
    if (kind == FILE_ARCHIVE) self->kind = INPUT_ARCHIVE;
    return self->kind == INPUT_ARCHIVE || read_whole(self, kind, wanted, why);
}

void pipe_read(input *self, const page_ranges *wanted, bool patient) {
    failure why;
    if (!read_stream(self, wanted, patient, &why)) {
        input_fail(self, why.text);
        self->kind = INPUT_STREAM;
    }
    if (self->kind != INPUT_ARCHIVE) close_pipe(self);
}

static bool copy_rest(int spool, input *archive, const char *folder, failure *why) {
    uint8_t block[1 << 18];
    for (span next = contents_span(&archive->file); next.size;) {
        if (!write_all(spool, next.data, next.size, AT_POSITION, folder, why))
            return fail(why, "a piped archive is copied before it is used, and %s; TMPDIR chooses the folder",
                        why->text);
        const long count = read_some(archive->pipe, block, sizeof block);
        if (count < 0) return fail(why, "%m");
        next = (span){block, count};
    }
    return true;
}

int pipe_spool(input *archive, failure *why) {
    // /tmp is often in memory.
    const char *folder = getenv("TMPDIR") && *getenv("TMPDIR") ? getenv("TMPDIR")
                         : access("/var/tmp", W_OK)            ? "/tmp"
                                                               : "/var/tmp";
    char *path = format_text("%s/glmvis-XXXXXX", folder);
    int spool = mkostemp(path, O_CLOEXEC);
    if (spool < 0)
        fail(why, "a piped archive is copied before it is used, and %s: %m; TMPDIR chooses the folder", folder);
    else
        unlink(path);
    free(path);
    if (spool >= 0 && !copy_rest(spool, archive, folder, why)) {
        close(spool);
        spool = -1;
    }
    close_pipe(archive);
    return spool;
}
