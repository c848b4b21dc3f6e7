#include "base/staged_file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

bool fail_to_write(failure *why, const char *name) {
    const char *remedy = errno == ENOSPC || errno == EDQUOT  ? "; free some space, or write elsewhere"
                         : errno == ENOENT                   ? "; make its folder first"
                         : errno == EACCES || errno == EROFS ? "; choose a place that you may write to"
                                                             : "";
    return fail(why, "%s: cannot write: %s%s", name, strerror(errno), remedy);
}

bool write_all(int descriptor, const void *bytes, size_t size, long offset, const char *name, failure *why) {
    for (size_t done = 0; done < size;) {
        const char *rest = (const char *)bytes + done;
        const ssize_t count = offset == AT_POSITION ? write(descriptor, rest, size - done)
                                                    : pwrite(descriptor, rest, size - done, offset + (long)done);
        if (count < 0 && errno == EAGAIN) // some parents hand down pipes that do not block
            poll(&(struct pollfd){.fd = descriptor, .events = POLLOUT}, 1, -1);
        else if (count < 0 && errno != EINTR)
            return fail_to_write(why, name);
        if (count > 0) done += count;
    }
    return true;
}

bool make_folders(const char *path, failure *why) {
    char partial[PATH_MAX];
    if (snprintf(partial, sizeof partial, "%s/", path) >= PATH_MAX)
        return errno = ENAMETOOLONG, fail_to_write(why, path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/')); *slash = '/') {
        struct stat status;
        *slash = '\0';
        if (mkdir(partial, 0777) == 0) continue;
        const int cause = errno == EEXIST ? ENOTDIR : errno;
        if (stat(partial, &status) || !S_ISDIR(status.st_mode)) return errno = cause, fail_to_write(why, partial);
    }
    return true;
}

bool same_file(const struct stat *a, const struct stat *b) { return a->st_dev == b->st_dev && a->st_ino == b->st_ino; }

bool is_stream(const char *path) {
    struct stat status, standard_output;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode) &&
           (!S_ISREG(status.st_mode) ||
            (fstat(STDOUT_FILENO, &standard_output) == 0 && same_file(&status, &standard_output)));
}

int open_locked(const char *path, bool wait, const char *name, failure *why) {
    for (;;) {
        const int descriptor = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (descriptor < 0) return fail_to_write(why, name), -1;
        // Any other error means a file system without locks, which is no reason to stop.
        const bool taken = flock(descriptor, wait ? LOCK_EX : LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;
        // The last holder may have renamed or removed the file since we opened it.
        struct stat opened, named;
        if (!taken && fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 && same_file(&opened, &named))
            return descriptor;
        close(descriptor);
        if (taken) return fail(why, "%s: another glmvis is writing it; wait for that one to end", name), -1;
    }
}

bool staged_file_open(staged_file *file, const char *path, failure *why) {
    struct stat status;
    const bool exists = lstat(path, &status) == 0, direct = exists && is_stream(path);
    const bool followed = exists && !direct && S_ISLNK(status.st_mode) && realpath(path, file->path);
    if (!followed && snprintf(file->path, PATH_MAX, "%s", path) >= PATH_MAX)
        return errno = ENAMETOOLONG, fail_to_write(why, path);
    if (direct) {
        file->hidden[0] = '\0';
        file->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
        return file->descriptor >= 0 || fail_to_write(why, path);
    }
    const char *slash = strrchr(file->path, '/'), *name = slash ? slash + 1 : file->path;
    if (snprintf(file->hidden, PATH_MAX, "%.*s.glmvis-%016llx.partial", (int)(name - file->path), file->path,
                 (unsigned long long)XXH3_64bits(name, strlen(name))) >= PATH_MAX)
        return errno = ENAMETOOLONG, fail_to_write(why, path);
    file->descriptor = open_locked(file->hidden, false, path, why);
    if (file->descriptor < 0) return false;
    // ext4 flushes a file on closing if it was truncated, so that is done only when needed.
    if (fstat(file->descriptor, &status) == 0 && (status.st_size == 0 || ftruncate(file->descriptor, 0) == 0))
        return true;
    return fail_to_write(why, path), staged_file_discard(file), false;
}

bool staged_file_put(const staged_file *file, char *text, failure *why) {
    const bool written = write_all(file->descriptor, text, strlen(text), AT_POSITION, file->path, why);
    free(text);
    return written;
}

bool staged_file_commit(staged_file *file, failure *why) {
    // NFS reports a failed write on any close. Closing a copy keeps the lock until after the rename.
    if (file->hidden[0] && (close(dup(file->descriptor)) || rename(file->hidden, file->path)))
        return fail_to_write(why, file->path), staged_file_discard(file), false;
    close(file->descriptor);
    return true;
}

void staged_file_discard(staged_file *file) {
    if (file->hidden[0]) unlink(file->hidden);
    close(file->descriptor);
}
