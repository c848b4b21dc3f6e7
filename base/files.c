#include "base/files.h"

#include "base/allocate.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <unistd.h>

bool fail_to_write(failure *why, const char *name) {
    const int cause = errno;
    const char *remedy = cause == ENOSPC || cause == EDQUOT  ? "; free some space, or write elsewhere"
                         : cause == ENOENT                   ? "; make its folder first"
                         : cause == EACCES || cause == EROFS ? "; choose a place that you may write to"
                                                             : "";
    fail(why, "%.800s: cannot write: %s%s", name, strerror(cause), remedy);
    errno = cause;
    return false;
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

bool read_all(int descriptor, void *bytes, size_t size, long offset) {
    for (size_t done = 0; done < size;) {
        const ssize_t count = pread(descriptor, (char *)bytes + done, size - done, offset + (long)done);
        if (count == 0 || (count < 0 && errno != EINTR)) return false;
        if (count > 0) done += count;
    }
    return true;
}

// EINVAL comes from a file system that has no way to flush, which is no reason to stop.
bool flush_file(int descriptor, const char *name, failure *why) {
    return fsync(descriptor) == 0 || errno == EINVAL || fail_to_write(why, name);
}

// msync is the one call that makes a part of a file durable.
bool flush_range(int descriptor, long start, long end, const char *name, failure *why) {
    start -= start % getpagesize();
    void *range = mmap(NULL, end - start, PROT_READ, MAP_SHARED, descriptor, start);
    if (range == MAP_FAILED) return flush_file(descriptor, name, why);
    const bool flushed = msync(range, end - start, MS_SYNC) == 0 || errno == EINVAL || fail_to_write(why, name);
    munmap(range, end - start);
    return flushed;
}

bool flush_path(const char *path, failure *why) {
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return errno == EACCES || fail_to_write(why, path); // a drop box cannot be opened
    const bool flushed = flush_file(descriptor, path, why);
    close(descriptor);
    return flushed;
}

bool flush_folder_of(const char *path, failure *why) {
    char *copy = copy_text(path);
    const bool flushed = flush_path(dirname(copy), why);
    free(copy);
    return flushed;
}

bool flush_disk(int descriptor, const char *name, failure *why) {
    return syncfs(descriptor) == 0 || fail_to_write(why, name);
}

void start_writeback(int descriptor) { sync_file_range(descriptor, 0, 0, SYNC_FILE_RANGE_WRITE); }

bool check_writes(int descriptor, const char *name, failure *why) {
    return close(dup(descriptor)) == 0 || fail_to_write(why, name);
}

static bool make_folder(const char *path, failure *why) {
    if (mkdir(path, 0777) == 0) return true;
    const int cause = errno == EEXIST ? ENOTDIR : errno;
    struct stat status;
    if (stat(path, &status) == 0 && S_ISDIR(status.st_mode)) return true;
    errno = cause;
    return fail_to_write(why, path);
}

bool make_folders(const char *path, failure *why) {
    char *partial = format_text("%s/", path);
    bool made = true;
    for (char *slash = partial; made && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        made = make_folder(partial, why);
    }
    free(partial);
    return made;
}

bool remove_file(const char *path, failure *why) {
    return unlink(path) == 0 || errno == ENOENT || fail_to_write(why, path);
}

int open_locked(const char *path, bool wait, const char *name, failure *why) {
    for (;;) {
        const int descriptor = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
        if (descriptor < 0) {
            fail_to_write(why, name);
            return -1;
        }
        // Any other error means a file system without locks, which is no reason to stop.
        if (flock(descriptor, wait ? LOCK_EX : LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) {
            close(descriptor);
            fail(why, "%s: another glmvis is writing it; wait for that one to end", name);
            return -1;
        }
        // The last holder may have renamed or removed the file since we opened it.
        struct stat opened, named;
        if (fstat(descriptor, &opened) == 0 && lstat(path, &named) == 0 && same_file(&opened, &named))
            return descriptor;
        close(descriptor);
    }
}

void copy_permissions(int descriptor, const struct stat *model) {
    if (fchown(descriptor, model->st_uid, model->st_gid)) (void)!fchown(descriptor, -1, model->st_gid);
    fchmod(descriptor, model->st_mode & ACCESSPERMS);
}

bool is_gone(const char *path) { return access(path, F_OK) != 0 && (errno == ENOENT || errno == ENOTDIR); }

bool same_file(const struct stat *a, const struct stat *b) { return a->st_dev == b->st_dev && a->st_ino == b->st_ino; }

bool same_file_at(const char *a, const char *b) {
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && same_file(&first, &second);
}

bool is_all_zeros(const void *bytes, size_t size) {
    const char *first = bytes;
    return size == 0 || (*first == 0 && !memcmp(first, first + 1, size - 1));
}
