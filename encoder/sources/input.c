#include "encoder/sources/input.h"

#include "base/allocate.h"
#include "base/files.h"
#include "base/paths.h"
#include "encoder/sources/pipe.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

void input_free(input *self) {
    free(self->path);
    free(self->name);
    free(self->error);
    free(self->archive);
    free(self->pages.places);
    contents_free(&self->file);
    *self = (input){0};
}

void input_fail(input *self, const char *error) {
    if (!self->error) self->error = copy_text(error);
}

void input_disown(input *self, const char *error) {
    input_fail(self, error);
    free(self->name);
    self->name = NULL;
}

input input_of_image(const char *path) {
    struct stat status;
    const bool is_stream =
        !strcmp(path, "-") || (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
    return (input){.kind = is_stream ? INPUT_STREAM : INPUT_IMAGE, .path = copy_text(path), .is_piped = is_stream};
}

input input_of_failure(const char *path, const char *error) {
    return (input){.path = copy_text(path), .error = copy_text(error)};
}

static char *output_name(const input *archive, const char *member) {
    return archive->name ? JOIN_TEXTS(archive->name, "/", member) : copy_text(member);
}

bool shard_includes_member(shard share, const input *archive, const char *member) {
    char *name = output_name(archive, member);
    const bool includes = shard_includes(share, name);
    free(name);
    return includes;
}

input input_of_member(const input *archive, const char *member, membership within) {
    return (input){.kind = INPUT_MEMBER,
                   .path = format_text("%s/%s", archive->path, member),
                   .name = output_name(archive, member),
                   .archive = copy_text(archive->path),
                   .within = within,
                   .position = archive->position + 1 + within.index,
                   .request = archive->request,
                   .is_piped = archive->is_piped,
                   .is_assigned = true,
                   // The archive's time, since tools that make reproducible archives give all members the same one.
                   .seen.modified_ns = archive->seen.modified_ns};
}

const char *input_member_name(const input *self) {
    return self->archive ? self->path + strlen(self->archive) + 1 : NULL;
}

const char *input_shown_path(const input *self) { return strcmp(self->path, "-") ? self->path : "standard input"; }

char *input_source(const input *self) { return absolute_path(self->archive ? self->archive : self->path); }

bool shard_includes(shard share, const char *name) {
    return !share.count || XXH3_64bits(name, strlen(name)) % share.count == (uint64_t)share.index;
}

char *shard_path(shard share, const char *path) {
    if (!share.count) return copy_text(path);
    const char *extension = strrchr(path, '.');
    return format_text("%.*s.%d-of-%d%s", (int)(extension - path), path, share.index, share.count, extension);
}

static stamp stamp_of(const struct stat *status) { return (stamp){status->st_size, nanoseconds(status->st_mtim)}; }

// A folder of frames has changed if any frame has.
static bool stamp_frames(stamp *now, const char *path) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    now->size = 0;
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (image_has_extension(entry->d_name) && fstatat(dirfd(folder), entry->d_name, &status, 0) == 0)
            *now = (stamp){now->size + status.st_size, MAX(now->modified_ns, stamp_of(&status).modified_ns)};
    closedir(folder);
    return true;
}

bool input_stamp(input *self) {
    if (self->is_piped || self->kind == INPUT_MEMBER) return !self->is_piped;
    struct stat status;
    if (stat(self->kind == INPUT_PAGE ? self->archive : self->path, &status)) return false;
    self->seen = stamp_of(&status);
    if (S_ISDIR(status.st_mode)) return self->kind == INPUT_VIDEO && stamp_frames(&self->seen, self->path);
    return S_ISREG(status.st_mode);
}

bool input_prepare(const char **path, const input *self, media_options *options) {
    options->only_images = !self->is_video && self->kind != INPUT_DOCUMENT;
    options->document.place = self->page;
    const bool is_page = self->kind == INPUT_PAGE;
    const bool by_path = is_page ? !self->page.directory : self->kind == INPUT_VIDEO || self->kind == INPUT_DOCUMENT;
    *path = !by_path ? NULL : is_page ? self->archive : self->path;
    return by_path;
}

static bool read_file(input *self, int descriptor, size_t map_from, failure *why) {
    struct stat status;
    if (fstat(descriptor, &status)) return fail(why, "%m");
    if (S_ISDIR(status.st_mode)) return fail(why, NOT_A_FILE);
    if (!S_ISREG(status.st_mode)) return fail(why, "it is a pipe or a device, which only the command line can name");
    self->seen = stamp_of(&status);
    if ((size_t)status.st_size > MAX_IMAGE_FILE_BYTES) return fail_as_too_large(why);
    if ((size_t)status.st_size >= map_from) return contents_map(&self->file, self->path, why);
    return contents_read(&self->file, descriptor, status.st_size, MAX_IMAGE_FILE_BYTES, why);
}

static bool read_or_map(input *self, size_t map_from, bool patient, failure *why) {
    if (self->error) return fail(why, "%s", self->error);
    if (self->file.bytes) return true;
    if (self->is_piped) {
        pipe_read(self, &(page_ranges){0}, patient);
        return !self->error || fail(why, "%s", self->error);
    }
    if (self->kind == INPUT_PAGE) return contents_map(&self->file, self->archive, why);
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = open(self->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) return fail(why, "%m");
    const bool read = read_file(self, descriptor, map_from, why);
    close(descriptor);
    return read;
}

bool input_read(input *self, bool patient, failure *why) { return read_or_map(self, LARGE_FILE_BYTES, patient, why); }

bool input_is_intact(input *self, failure *why) {
    if (self->kind != INPUT_PAGE) return contents_are_intact(&self->file, why);
    const bool is_same = input_stamp(self) && !memcmp(&self->seen, &self->listed, sizeof self->seen);
    return is_same ? contents_are_intact(&self->file, why)
                   : fail(why, "its document changed during the run; run again once it is whole");
}

// Of evenly spaced blocks, which cover a small file whole. For each page to hash all of its document, or each clip
// to be read once more, would take too long.
static uint64_t sampled_checksum(const char *path) {
    enum { BLOCKS = 64, BLOCK_BYTES = 4096 };
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) return 0;
    struct stat status;
    bool read = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
    uint64_t checksum = 0;
    for (long i = 0; read && i < BLOCKS; i++) {
        char block[BLOCK_BYTES];
        const long size = MIN(status.st_size, BLOCK_BYTES);
        read = read_all(descriptor, block, size, (status.st_size - size) * i / (BLOCKS - 1));
        checksum = read ? XXH3_64bits_withSeed(block, size, checksum) : 0;
    }
    close(descriptor);
    return checksum;
}

uint64_t input_checksum(input *self) {
    if (self->checksum) return self->checksum;
    if (input_is_sampled(self)) {
        self->checksum = sampled_checksum(self->kind == INPUT_PAGE ? self->archive : self->path);
        return self->checksum;
    }
    const bool was_read = self->file.bytes;
    if (input_read(self, false, &(failure){0})) self->checksum = XXH3_64bits(self->file.bytes, self->file.size);
    if (!was_read) contents_free(&self->file);
    return self->checksum;
}

static bool inspect(description *what, media_plan *plan, input *self, const encode_settings *settings, failure *why) {
    if (self->error) return fail(why, "%s", self->error);
    media_options options = settings->request.media;
    const char *path;
    if (!input_prepare(&path, self, &options) && !read_or_map(self, 1, false, why)) return false;
    media *source = media_open(&(media_source){path, self->file.bytes, .size = self->file.size}, &options, why);
    if (source) {
        describe_media(what, self->path, source, settings);
        *plan = media_plan_of(source);
    }
    media_close(source);
    return contents_are_intact(&self->file, why) && source;
}

bool input_describe(description *what, input *self, const encode_settings *settings, failure *why) {
    return inspect(what, &(media_plan){0}, self, settings, why);
}

bool input_is_revised(input *self, const encode_settings *settings) {
    const bool was_read = self->file.bytes;
    media_plan plan = {0};
    const bool is_readable = inspect(&(description){0}, &plan, self, settings, &(failure){0});
    if (!was_read) contents_free(&self->file);
    return !is_readable || plan.is_revised;
}
