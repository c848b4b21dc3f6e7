#include "encoder/sources/input.h"

#include "base/allocate.h"
#include "base/mapping.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

void input_free(input *self) {
    free(self->path), free(self->name), free(self->error), free(self->archive);
    *self = (input){0};
}

// Drops the empty and `.` parts of `path`, in place.
static char *tidy(char *path, bool keep_root_and_parents) {
    char *const start = path + (keep_root_and_parents && *path == '/'), *out = start;
    for (const char *part = start; *part;) {
        const size_t length = strcspn(part, "/");
        const char *next = part + length + (part[length] == '/');
        if (length > (keep_root_and_parents ? 1 : 2) || strspn(part, ".") < length) {
            if (out > start) *out++ = '/';
            out = (char *)memmove(out, part, length) + length;
        }
        part = next;
    }
    *out = '\0';
    return path;
}

char *contained_name(const char *path) { return tidy(copy_text(path), false); }

bool is_hidden(const char *name) { return *name == '.' || strstr(name, "/."); }

static char working_folder[PATH_MAX];

__attribute__((constructor)) static void note_working_folder(void) {
    if (!getcwd(working_folder, sizeof working_folder)) strcpy(working_folder, ".");
}

char *input_source(const input *self) {
    const char *file = self->archive ? self->archive : self->path;
    return tidy(format_text("%s/%s", *file == '/' ? "" : working_folder, file), true);
}

bool shard_includes(shard share, const char *name) {
    return !share.count || XXH3_64bits(name, strlen(name)) % share.count == (uint64_t)share.index;
}

char *shard_path(shard share, const char *path) {
    if (!share.count) return copy_text(path);
    const char *extension = strrchr(path, '.');
    return format_text("%.*s.%d-of-%d%s", (int)(extension - path), path, share.index, share.count, extension);
}

static stamp stamp_of(const struct stat *status) {
    return (stamp){status->st_size, (int64_t)(status->st_mtim.tv_sec * 1000000000ull + status->st_mtim.tv_nsec)};
}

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

bool input_stamp(stamp *now, const input *self) {
    if (self->kind == INPUT_MEMBER) return *now = self->seen, true;
    struct stat status;
    if (self->kind == INPUT_STANDARD || stat(self->path, &status)) return false;
    *now = stamp_of(&status);
    return S_ISDIR(status.st_mode) ? stamp_frames(now, self->path) : S_ISREG(status.st_mode);
}

bool fail_as_too_large(failure *why) {
    return fail(why, "it is larger than %zu GiB, the limit for an image file", MAX_IMAGE_FILE_BYTES >> 30);
}

static bool read_to_end(contents *file, int descriptor, size_t expected, failure *why) {
    for (size_t room = 0;;) {
        if (file->size == room) {
            if (room > MAX_IMAGE_FILE_BYTES) return fail_as_too_large(why);
            room = MIN(MAX(2 * room, expected + 4096), MAX_IMAGE_FILE_BYTES + 1);
            const uint8_t *larger = realloc((void *)file->bytes, room);
            if (!larger) return fail(why, "out of memory");
            file->bytes = larger;
        }
        const ssize_t count = read(descriptor, (uint8_t *)file->bytes + file->size, room - file->size);
        if (count == 0) return true;
        if (count < 0 && errno != EINTR) return fail(why, "%m");
        file->size += MAX(count, 0);
    }
}

static bool read_descriptor(contents *file, input *self, int descriptor, size_t map_from, failure *why) {
    struct stat status;
    if (fstat(descriptor, &status)) return fail(why, "%m");
    if (S_ISDIR(status.st_mode)) return fail(why, NOT_A_FILE);
    self->seen = stamp_of(&status);
    if ((size_t)status.st_size > MAX_IMAGE_FILE_BYTES) return fail_as_too_large(why);
    if (self->kind == INPUT_STANDARD || !S_ISREG(status.st_mode) || (size_t)status.st_size < map_from)
        return read_to_end(file, descriptor, status.st_size, why);
    mapping whole;
    if (!mapping_open(&whole, self->path, why)) return false;
    *file = (contents){whole.bytes, whole.size, true};
    return true;
}

static bool read_or_map(contents *file, input *self, size_t map_from, failure *why) {
    if (self->kind == INPUT_STANDARD) return read_descriptor(file, self, STDIN_FILENO, map_from, why);
    const int descriptor = open(self->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return fail(why, "%m");
    const bool read = read_descriptor(file, self, descriptor, map_from, why);
    close(descriptor);
    return read;
}

bool input_read(contents *file, input *self, failure *why) { return read_or_map(file, self, LARGE_FILE_BYTES, why); }

void contents_free(contents *file) {
    if (file->mapped)
        mapping_close(&(mapping){file->bytes, file->size});
    else
        free((void *)file->bytes);
    *file = (contents){0};
}

bool input_describe(description *what, input *self, const contents *file, const settings *how, failure *why) {
    if (self->error) return fail(why, "%s", self->error);
    if (self->kind == INPUT_VIDEO) {
        video_plan plan;
        video *clip = video_open(&plan, self->path, &how->video, why);
        if (!clip) return false;
        video_close(clip);
        describe_video(what, self->path, &plan, how);
        return true;
    }
    contents own = {0};
    image_plan plan;
    if (self->kind != INPUT_MEMBER) file = &own;
    const bool known = (self->kind == INPUT_MEMBER || read_or_map(&own, self, 1, why)) &&
                       image_inspect(&plan, file->bytes, file->size, &how->image, why);
    contents_free(&own);
    if (known) describe_image(what, self->path, &plan, how);
    return known;
}
