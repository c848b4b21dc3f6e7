#include "encoder/sources/input.h"

#include "base/allocate.h"
#include "base/files.h"
#include "base/paths.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#include <xxhash.h>

// Long enough for a writer that a shell starts beside glmvis.
enum { PIPE_WAIT_MS = 2000 };

void input_free(input *self) {
    free(self->path);
    free(self->name);
    free(self->error);
    free(self->archive);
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
    return (input){.kind = is_stream ? INPUT_STREAM : INPUT_IMAGE, .path = copy_text(path)};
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
                   // The archive's time, since tools that make reproducible archives give all members the same one.
                   .seen.modified_ns = archive->seen.modified_ns};
}

const char *input_member_name(const input *self) {
    return self->archive ? self->path + strlen(self->archive) + 1 : NULL;
}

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
    if (self->kind == INPUT_MEMBER) return true;
    struct stat status;
    if (self->kind == INPUT_STREAM || stat(self->path, &status)) return false;
    self->seen = stamp_of(&status);
    if (S_ISDIR(status.st_mode)) return self->kind == INPUT_VIDEO && stamp_frames(&self->seen, self->path);
    return S_ISREG(status.st_mode);
}

static bool read_stream(input *self, int descriptor, failure *why) {
    if (!contents_read(&self->file, descriptor, 0, MAX_IMAGE_FILE_BYTES, why)) return false;
    self->seen = (stamp){.size = (int64_t)self->file.size};
    self->checksum = XXH3_64bits(self->file.bytes, self->file.size); // there is no second chance
    return true;
}

// Without a writer, a pipe reads as empty.
static bool read_pipe(input *self, int descriptor, bool patient, failure *why) {
    poll(&(struct pollfd){.fd = descriptor, .events = POLLIN}, 1, patient ? -1 : PIPE_WAIT_MS);
    fcntl(descriptor, F_SETFL, 0);
    return read_stream(self, descriptor, why) && (self->file.size || fail(why, "it is a pipe that nothing writes to"));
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
    const bool is_stream = self->kind == INPUT_STREAM;
    if (is_stream && !strcmp(self->path, "-")) return read_stream(self, STDIN_FILENO, why);
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    const int descriptor = open(self->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (descriptor < 0) return fail(why, "%m");
    const bool read =
        is_stream ? read_pipe(self, descriptor, patient, why) : read_file(self, descriptor, map_from, why);
    close(descriptor);
    return read;
}

bool input_read(input *self, bool patient, failure *why) { return read_or_map(self, LARGE_FILE_BYTES, patient, why); }

uint64_t input_checksum(input *self) {
    if (self->checksum || self->kind == INPUT_VIDEO) return self->checksum;
    const bool was_read = self->file.bytes;
    if (input_read(self, false, &(failure){0})) self->checksum = XXH3_64bits(self->file.bytes, self->file.size);
    if (!was_read) contents_free(&self->file);
    return self->checksum;
}

static bool describe_clip(description *what, const input *self, const encode_settings *settings, failure *why) {
    media *clip = media_open(&(media_source){.path = self->path}, &settings->request.media, why);
    if (clip) describe_media(what, self->path, clip, settings);
    media_close(clip);
    return clip;
}

bool input_describe(description *what, input *self, const encode_settings *settings, failure *why) {
    if (self->kind == INPUT_VIDEO && !self->error) return describe_clip(what, self, settings, why);
    if (!read_or_map(self, 1, false, why)) return false;
    image_plan plan;
    const bool known = image_inspect(&plan, self->file.bytes, self->file.size, &settings->request.media.image, why);
    if (!contents_are_intact(&self->file, why) || !known) return false;
    describe_image(what, self->path, &plan, settings);
    return true;
}
