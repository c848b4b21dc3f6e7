#include "encoder/sources/tar.h"

#include "base/allocate.h"
#include "base/library.h"
#include "base/paths.h"
#include "encoder/media/image/image.h"
#include "encoder/sources/unpacker.h"

#if __has_include(<archive.h>)
#include <archive.h>
#include <archive_entry.h>
#include <sys/param.h>

// clang-format off
#define FUNCTIONS(X) \
    X(archive_read_new) X(archive_read_support_format_tar) X(archive_read_open2) X(archive_read_next_header) \
    X(archive_read_data) X(archive_read_free) X(archive_error_string) X(archive_entry_pathname) \
    X(archive_entry_filetype) X(archive_entry_hardlink) X(archive_entry_size) X(archive_read_header_position)
// clang-format on

static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static optional_library library = {"reading tar files", "libarchive-dev", "libarchive.so.13", FUNCTIONS(LIBRARY_NAME),
                                   .pointers = &api};

enum {
    // Members are read in large blocks. A walk over the headers alone takes small ones, and seeks.
    LARGE_READ = 1 << 18,
    SMALL_READ = 1 << 12,
    // An archive ends with two blocks of zeros, and then fills its last record with more.
    END_MARKER_BYTES = 1024,
    USUAL_RECORD_BYTES = 10240,
    LARGEST_RECORD_BYTES = 1 << 20,
    MEMBER_END_BYTES = 1024, // always read, to see whether zeros start within the last member
};

struct tar {
    struct archive *reader;
    unpacker *file;
    int64_t position;   // in the unpacked archive
    int64_t zeros_from; // all that has been read from here on is zeros
    size_t read_bytes;
    bool ran_out, broken;
    char *name;
    size_t member_size;
    bool is_link;
    uint8_t start[SIGNATURE_BYTES]; // of the member, if it has been read to tell its kind
    size_t start_size;
    uint8_t buffer[LARGE_READ];
};

static la_ssize_t read_block(struct archive *reader, void *context, const void **block) {
    (void)reader;
    tar *self = context;
    const long count = unpacker_read(self->file, self->buffer, self->read_bytes);
    long used = count;
    while (used > 0 && self->buffer[used - 1] == 0) used--;
    if (used > 0) self->zeros_from = self->position + used;
    self->position += MAX(count, 0);
    self->ran_out |= count == 0;
    *block = self->buffer;
    return count;
}

// What is not skipped here, libarchive reads.
static la_int64_t skip_bytes(struct archive *reader, void *context, la_int64_t count) {
    (void)reader;
    tar *self = context;
    const int64_t skipped = unpacker_skip(self->file, count - MEMBER_END_BYTES);
    self->position += skipped;
    return skipped;
}

static bool fail_as_damaged(const tar *self, failure *why) {
    const char *cause = unpacker_error(self->file);
    if (!cause) cause = api.archive_error_string(self->reader);
    return fail(why, "the archive is cut, damaged or not a tar file (%s); fetch it again",
                cause ? cause : "it stops short");
}

// A gzip stream that is cut has lost its checksum, so nothing vouches for the rest.
static tar_step stop_short(const tar *self, failure *why) {
    fail_as_damaged(self, why);
    return !unpacker_is_compressed(self->file) && self->ran_out ? TAR_CUT : TAR_DAMAGED;
}

// Larger records than usual are believed only if they fit the size, and the last member does not end in zeros too.
static bool is_padding(const tar *self, int64_t members_end) {
    const int64_t filling = self->position - members_end - END_MARKER_BYTES;
    const int64_t record =
        MIN(self->position & -self->position, LARGEST_RECORD_BYTES); // `tar -b` is given a power of two
    return filling < USUAL_RECORD_BYTES || (filling < record && self->zeros_from > members_end - MEMBER_END_BYTES);
}

// libarchive takes any block of zeros for the end, and so it does a cut between two members.
static tar_step check_end(tar *self, failure *why) {
    const int64_t members_end = api.archive_read_header_position(self->reader);
    const int64_t too_far = members_end + END_MARKER_BYTES + LARGEST_RECORD_BYTES;
    self->read_bytes = LARGE_READ;
    for (const void *block; self->position < too_far && read_block(NULL, self, &block) > 0;) continue;
    if (unpacker_error(self->file) || self->position == members_end) return stop_short(self, why);
    why->text[0] = '\0';
    if (self->zeros_from > members_end)
        fail(why, "the archive goes on after a run of zeros: it has a hole, or several were joined; fetch it again");
    else if (!is_padding(self, members_end))
        fail(why, "the archive ends in a long run of zeros, as an unfinished download does; fetch it again");
    return why->text[0] ? TAR_DAMAGED : TAR_END;
}

static bool open_file(tar *self, const char *path, failure *why) {
    self->file = unpacker_open(path, why);
    if (!self->file) return false;
    self->read_bytes = SMALL_READ;
    self->reader = allocated(api.archive_read_new());
    api.archive_read_support_format_tar(self->reader);
    return api.archive_read_open2(self->reader, self, NULL, read_block, skip_bytes, NULL) == ARCHIVE_OK ||
           fail_as_damaged(self, why);
}

tar *tar_open(const char *path, failure *why) {
    if (!library_require(&library, why)) return NULL;
    tar *self = allocate(sizeof *self);
    if (open_file(self, path, why)) return self;
    tar_close(self);
    return NULL;
}

void tar_close(tar *self) {
    if (!self) return;
    if (self->reader) api.archive_read_free(self->reader);
    unpacker_close(self->file);
    free(self->name);
    free(self);
}

// If the member is cut, the next header or tar_read says so. Datasets compress sidecars one by one.
static file_kind find_kind(tar *self) {
    const file_kind named = is_hidden(self->name) ? FILE_HIDDEN : kind_by_name(self->name);
    self->start_size = 0;
    if (named != FILE_UNKNOWN || self->is_link) return named;
    const la_ssize_t count = api.archive_read_data(self->reader, self->start, sizeof self->start);
    self->start_size = MAX(count, 0);
    const span start = {self->start, self->start_size};
    return SPAN_HAS(start, 0, "\x1f\x8b") ? FILE_UNKNOWN : kind_by_content(start);
}

tar_step tar_next(tar *self, tar_member *member, failure *why) {
    for (;;) {
        struct archive_entry *entry;
        const int status = api.archive_read_next_header(self->reader, &entry);
        if (status == ARCHIVE_EOF) return check_end(self, why);
        const char *name = status == ARCHIVE_OK || status == ARCHIVE_WARN ? api.archive_entry_pathname(entry) : NULL;
        if (!name) return stop_short(self, why);
        free(self->name);
        self->name = contained_name(name);
        const mode_t type = api.archive_entry_filetype(entry);
        if (type == AE_IFDIR) continue;
        self->member_size = api.archive_entry_size(entry);
        self->is_link = type != AE_IFREG || api.archive_entry_hardlink(entry);
        *member = (tar_member){self->name, (int64_t)self->member_size, find_kind(self)};
        return TAR_FILE;
    }
}

bool tar_read(tar *self, contents *file, failure *why) {
    if (self->is_link) return fail(why, "it is a link; make the archive with `tar --dereference --hard-dereference`");
    if (self->member_size > MAX_IMAGE_FILE_BYTES) return fail_as_too_large(why);
    uint8_t *bytes = malloc(self->member_size + 1);
    if (!bytes) return fail_out_of_memory(why);
    *file = (contents){.bytes = bytes, .size = self->member_size};
    self->read_bytes = LARGE_READ;
    const size_t known = MIN(self->start_size, file->size), rest = file->size - known;
    self->broken = api.archive_read_data(self->reader, mempcpy(bytes, self->start, known), rest) != (la_ssize_t)rest;
    return !self->broken || fail_as_damaged(self, why);
}

bool tar_is_broken(const tar *self) { return self->broken; }

#else

tar *tar_open(const char *path, failure *why) {
    (void)path;
    library_require(&(optional_library){"reading tar files", .package = "libarchive-dev"}, why);
    return NULL;
}

// With no archive open, these are never reached.
#pragma GCC diagnostic ignored "-Wunused-parameter"
void tar_close(tar *self) {}
tar_step tar_next(tar *self, tar_member *member, failure *why) { return TAR_DAMAGED; }
bool tar_read(tar *self, contents *file, failure *why) { return false; }
bool tar_is_broken(const tar *self) { return true; }

#endif
