#include "base/staged_file.h"

#include "base/allocate.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

bool is_stream(const char *path) {
    struct stat status, standard_output;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode) &&
           (!S_ISREG(status.st_mode) ||
            (fstat(STDOUT_FILENO, &standard_output) == 0 && same_file(&status, &standard_output)));
}

char *staged_name(const char *path) {
    const char *name = basename(path);
    return format_text("%.*s.glmvis-%016llx.partial", (int)(name - path), path,
                       (unsigned long long)XXH3_64bits(name, strlen(name)));
}

// Fills in the two names. Returns whether something has the file's name already.
static bool locate(staged_file *file, const char *path) {
    struct stat status;
    const bool exists = lstat(path, &status) == 0;
    if (!(exists && S_ISLNK(status.st_mode) && realpath(path, file->path))) snprintf(file->path, PATH_MAX, "%s", path);
    char *hidden = staged_name(file->path);
    const bool fits = strlen(path) < PATH_MAX && strlen(hidden) < PATH_MAX;
    snprintf(file->hidden, PATH_MAX, "%s", fits ? hidden : "");
    free(hidden);
    return exists;
}

bool staged_file_open(staged_file *file, const char *path, failure *why) {
    const bool exists = locate(file, path);
    if (exists && is_stream(path)) {
        *file = (staged_file){.descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC)};
        snprintf(file->path, PATH_MAX, "%s", path);
        return file->descriptor >= 0 || fail_to_write(why, path);
    }
    if (!file->hidden[0]) {
        errno = ENAMETOOLONG;
        return fail_to_write(why, path);
    }
    file->descriptor = open_locked(file->hidden, false, path, why);
    // What a killed run left may have taken on the permissions of a read-only file.
    if (file->descriptor < 0 && errno == EACCES && unlink(file->hidden) == 0)
        file->descriptor = open_locked(file->hidden, false, path, why);
    if (file->descriptor < 0) return false;
    struct stat status;
    file->replaces = exists && stat(path, &status) == 0;
    if (file->replaces) copy_permissions(file->descriptor, &status);
    // ext4 flushes a file on closing if it was truncated, so that is done only when needed.
    if (lseek(file->descriptor, 0, SEEK_END) == 0) return true;
    if (ftruncate(file->descriptor, 0) == 0 && lseek(file->descriptor, 0, SEEK_SET) == 0) return true;
    fail_to_write(why, path);
    staged_file_discard(file);
    return false;
}

bool staged_file_put(const staged_file *file, char *text, failure *why) {
    const bool written = write_all(file->descriptor, text, strlen(text), AT_POSITION, file->path, why);
    free(text);
    return written;
}

static bool rename_into_place(const staged_file *file, failure *why) {
    if (file->replaces && !flush_file(file->descriptor, file->path, why)) return false;
    return check_writes(file->descriptor, file->path, why) &&
           (rename(file->hidden, file->path) == 0 || fail_to_write(why, file->path));
}

bool staged_file_commit(staged_file *file, failure *why) {
    const bool placed = !file->hidden[0] || rename_into_place(file, why);
    if (!placed) unlink(file->hidden);
    close(file->descriptor);
    return placed;
}

bool staged_file_close(staged_file *file, failure *why) {
    if (close(file->descriptor) == 0) return true;
    fail_to_write(why, file->path);
    unlink(file->hidden);
    return false;
}

void staged_file_discard(staged_file *file) {
    if (file->hidden[0]) unlink(file->hidden);
    close(file->descriptor);
}

bool staged_file_place(const char *path, failure *why) {
    staged_file file;
    locate(&file, path);
    if (rename(file.hidden, file.path)) return errno == ENOENT || fail_to_write(why, path);
    return flush_folder_of(file.path, why);
}

void staged_file_abandon(const char *path) {
    staged_file file;
    locate(&file, path);
    unlink(file.hidden);
}
