// glmvis on a disk that fails: faulty FAULT CALLS ARGUMENT... runs `glmvis encode ARGUMENT...`, and strikes at the
// first call that changes a file after CALLS of them have gone through.
//     kill    ends the process, halfway through the call if that is a long write
//     full    fails that write and every later one that needs room
//     power   ends the process, and takes back about half of the writes that were not flushed
// The status is 137 after the first and the last.
#include "base/containers.h"
#include "base/files.h"
#include "encoder/commands/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KILLED = 137, SECTOR_BYTES = 512 };

typedef struct {
    int descriptor;
    struct stat file;
    off_t offset;
    size_t size;
    char *before; // zeros where the file had not begun
} unflushed_write;

static const char *fault = "";
static long calls_left;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unflushed_write *unflushed;

static bool is_fault(const char *name) { return !strcmp(fault, name); }

static _Noreturn void die(void) {
    for (long i = arrlen(unflushed) - 1; i >= 0; i--) {
        const unflushed_write *lost = &unflushed[i];
        if (random() % 2) continue;
        if (lost->offset >= lost->file.st_size && random() % 2)
            syscall(SYS_ftruncate, lost->descriptor, lost->offset);
        else
            syscall(SYS_pwrite64, lost->descriptor, lost->before, lost->size, lost->offset);
    }
    _exit(KILLED);
}

// Takes the lock, and returns whether the fault has struck.
static bool enter(void) {
    pthread_mutex_lock(&lock);
    return *fault && calls_left-- <= 0;
}

static void enter_or_die(void) {
    if (enter() && !is_fault("full")) die();
}

static long leave(long result) {
    const int cause = errno;
    pthread_mutex_unlock(&lock);
    errno = cause;
    return result;
}

static void remember(int descriptor, const struct stat *file, off_t offset, size_t size) {
    // A file of its own, since a copy of the descriptor would keep the program's locks.
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    const unflushed_write added = {fileno(fopen(path, "r+")), *file, offset, size, calloc(size + 1, 1)};
    read_all(added.descriptor, added.before, size, offset);
    arrput(unflushed, added);
}

// With NULL, of every file.
static void forget_writes(const struct stat *file) {
    for (long i = arrlen(unflushed) - 1; i >= 0; i--) {
        if (file && !same_file(file, &unflushed[i].file)) continue;
        free(unflushed[i].before);
        arrdel(unflushed, i);
    }
}

static long write_at(int descriptor, const void *bytes, size_t size, off_t offset) {
    struct stat file;
    fstat(descriptor, &file);
    const bool struck = enter();
    if (struck && is_fault("full") && offset + (off_t)size > file.st_size) {
        errno = ENOSPC;
        return leave(-1);
    }
    if (is_fault("power")) remember(descriptor, &file, offset, size);
    if (!struck || is_fault("full")) return leave(syscall(SYS_pwrite64, descriptor, bytes, size, offset));
    if (size > SECTOR_BYTES) syscall(SYS_pwrite64, descriptor, bytes, size / 2, offset);
    die();
}

// These take the place of the C library's.
ssize_t faulty_pwrite(int descriptor, const void *bytes, size_t size, off_t offset) __asm__("pwrite");
ssize_t faulty_write(int descriptor, const void *bytes, size_t size) __asm__("write");
int faulty_rename(const char *from, const char *to) __asm__("rename");
int faulty_unlink(const char *path) __asm__("unlink");
int faulty_fsync(int descriptor) __asm__("fsync");
int faulty_syncfs(int descriptor) __asm__("syncfs");

ssize_t faulty_pwrite(int descriptor, const void *bytes, size_t size, off_t offset) {
    return write_at(descriptor, bytes, size, offset);
}

ssize_t faulty_write(int descriptor, const void *bytes, size_t size) {
    const off_t offset = descriptor > STDERR_FILENO ? lseek(descriptor, 0, SEEK_CUR) : -1;
    if (offset < 0) return syscall(SYS_write, descriptor, bytes, size);
    const long count = write_at(descriptor, bytes, size, offset);
    if (count > 0) lseek(descriptor, count, SEEK_CUR);
    return count;
}

int faulty_rename(const char *from, const char *to) {
    enter_or_die();
    return (int)leave(renameat(AT_FDCWD, from, AT_FDCWD, to));
}

int faulty_unlink(const char *path) {
    enter_or_die();
    return (int)leave(unlinkat(AT_FDCWD, path, 0));
}

int faulty_fsync(int descriptor) {
    struct stat file;
    enter_or_die();
    if (fstat(descriptor, &file) == 0) forget_writes(&file);
    return (int)leave(0);
}

int faulty_syncfs(int descriptor) {
    (void)descriptor;
    enter_or_die();
    forget_writes(NULL);
    return (int)leave(0);
}

int main(int argc, char **argv) {
    if (argc < 4) return EXIT_CANNOT_RUN;
    fault = argv[1];
    calls_left = strtol(argv[2], NULL, 10);
    srandom(calls_left);
    return command_encode(argc - 2, argv + 2);
}
