#include "encoder/sources/tar.h"

#include "base/allocate.h"
#include "base/library.h"

#include <fnmatch.h>

bool tar_has_extension(const char *name) {
    return !fnmatch("*.tar", name, FNM_CASEFOLD) || !fnmatch("*.tar.gz", name, FNM_CASEFOLD) ||
           !fnmatch("*.tgz", name, FNM_CASEFOLD);
}

#if __has_include(<archive.h>)
#include <archive.h>
#include <archive_entry.h>

// clang-format off
#define FUNCTIONS(X) \
    X(archive_read_new) X(archive_read_support_format_tar) X(archive_read_support_filter_gzip) \
    X(archive_read_open_filename) X(archive_read_next_header) X(archive_read_data) X(archive_read_free) \
    X(archive_error_string) X(archive_entry_pathname) X(archive_entry_filetype) X(archive_entry_hardlink) \
    X(archive_entry_size) X(archive_filter_bytes) X(archive_read_header_position)
// clang-format on

static struct { FUNCTIONS(LIBRARY_POINTER) } api;

enum { BLOCK_BYTES = 1 << 18 };

struct tar {
    const input *archive;
    struct archive *reader;
    stamp whole;
    size_t member_size;
    bool broken; // and reported, as the failure of a member
};

static bool fail_as_damaged(const tar *self, failure *why) {
    const char *cause = api.archive_error_string(self->reader);
    return fail(why, "the archive is cut, damaged or not a tar file (%s); fetch it again",
                cause ? cause : "it stops short");
}

tar *tar_open(const input *archive, failure *why) {
    if (!library_load("libarchive.so.13", FUNCTIONS(LIBRARY_NAME), &api, why))
        return fail(why, "reading tar files needs libarchive; install the package libarchive-dev (%s)", why->text),
               NULL;
    tar *self = allocate(sizeof *self);
    *self = (tar){.archive = archive, .reader = allocated(api.archive_read_new())};
    input_stamp(&self->whole, archive);
    api.archive_read_support_format_tar(self->reader);
    api.archive_read_support_filter_gzip(self->reader);
    if (api.archive_read_open_filename(self->reader, archive->path, BLOCK_BYTES) == ARCHIVE_OK) return self;
    return fail_as_damaged(self, why), tar_close(self), NULL;
}

void tar_close(tar *self) {
    api.archive_read_free(self->reader);
    free(self);
}

bool tar_next(tar *self, input *member, failure *why) {
    why->text[0] = '\0';
    while (!self->broken) {
        struct archive_entry *entry;
        const int status = api.archive_read_next_header(self->reader, &entry);
        if (status == ARCHIVE_EOF) {
            // libarchive takes a cut between two members for the end, though it then has read no end marker.
            if (api.archive_filter_bytes(self->reader, 0) > api.archive_read_header_position(self->reader)) break;
            return fail_as_damaged(self, why);
        }
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN) return fail_as_damaged(self, why);
        const char *stored_name = api.archive_entry_pathname(entry);
        if (!stored_name) return fail_as_damaged(self, why);
        char *name = contained_name(stored_name);
        if (api.archive_entry_filetype(entry) == AE_IFDIR || is_hidden(name) || !image_has_extension(name)) {
            free(name);
            continue;
        }
        self->member_size = api.archive_entry_size(entry);
        // The archive's time, since tools that make reproducible archives give all members the same one.
        *member = (input){.path = format_text("%s/%s", self->archive->path, name),
                          .name = name,
                          .archive = copy_text(self->archive->path),
                          .seen = {(int64_t)self->member_size, self->whole.modified_ns},
                          .kind = INPUT_MEMBER};
        if (api.archive_entry_filetype(entry) != AE_IFREG || api.archive_entry_hardlink(entry))
            member->error = copy_text("it is a link; make the archive with `tar --dereference --hard-dereference`");
        return true;
    }
    return false;
}

bool tar_read(tar *self, contents *file, failure *why) {
    if (self->member_size > MAX_IMAGE_FILE_BYTES) return fail_as_too_large(why);
    uint8_t *bytes = malloc(self->member_size + 1);
    if (!bytes) return fail(why, "out of memory");
    *file = (contents){bytes, self->member_size, false};
    self->broken = api.archive_read_data(self->reader, bytes, file->size) != (la_ssize_t)file->size;
    return !self->broken || fail_as_damaged(self, why);
}

#else

tar *tar_open(const input *archive, failure *why) {
    (void)archive;
    return fail(why, "this glmvis was built without libarchive; install the package libarchive-dev and rebuild"), NULL;
}

void tar_close(tar *self) { (void)self; }
bool tar_next(tar *self, input *member, failure *why) { return (void)self, (void)member, (void)why, false; }
bool tar_read(tar *self, contents *file, failure *why) { return (void)self, (void)file, (void)why, false; }

#endif
