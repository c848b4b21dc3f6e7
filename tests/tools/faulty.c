// glmvis on a disk that fails: faulty FAULT CALLS ARGUMENT... runs `glmvis encode ARGUMENT...`, and strikes at the
// first call that changes a file after CALLS of them have gone through.
//     kill    ends the process, halfway through the call if that is a long write
//     full    fails that write and every later one that needs room
//     power   ends the process, and takes back about half of the writes that were not flushed
// The status is 137 after the first and the last. Three more let the run end:
//     slow    makes each flush of values last until the writing has stopped
//     late    does the same, and cuts the power as the process ends
//     lost    is slow, and leaves zeros for values after CALLS writes of them: a power cut with no other trace
#include "base/containers.h"
#include "base/files.h"
#include "encoder/commands/commands.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <omp.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { KILLED = 137, SECTOR_BYTES = 512, LEAST_VALUE_BYTES = 1 << 16 };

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
static _Atomic double last_write_of_values;

static bool is_fault(const char *name) { return !strcmp(fault, name); }

static bool is_slow(void) { return is_fault("slow") || is_fault("late") || is_fault("lost"); }

static void cut_power(void) {
    for (long i = arrlen(unflushed) - 1; i >= 0; i--) {
        const unflushed_write *lost = &unflushed[i];
        if (random() % 2) continue;
        if (lost->offset >= lost->file.st_size && random() % 2)
            syscall(SYS_ftruncate, lost->descriptor, lost->offset);
        else
            syscall(SYS_pwrite64, lost->descriptor, lost->before, lost->size, lost->offset);
    }
}

static _Noreturn void die(void) {
    cut_power();
    _exit(KILLED);
}

// Takes the lock, and returns whether the fault has struck.
static bool enter(void) {
    pthread_mutex_lock(&lock);
    return *fault && !is_slow() && calls_left-- <= 0;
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

// With an inode of 0, those of every file. Only writes that lie within the range count as flushed.
static int flush(ino_t inode, off_t start, off_t end) {
    while (is_slow() && omp_get_wtime() < last_write_of_values + 0.5) usleep(10000);
    enter_or_die();
    for (long i = arrlen(unflushed) - 1; i >= 0; i--) {
        const unflushed_write *next = &unflushed[i];
        if ((inode && inode != next->file.st_ino) || next->offset < start || next->offset + (off_t)next->size > end)
            continue;
        free(next->before);
        arrdel(unflushed, i);
    }
    return (int)leave(0);
}

static long write_at(int descriptor, const void *bytes, size_t size, off_t offset) {
    struct stat file;
    fstat(descriptor, &file);
    const bool struck = enter();
    if (struck && is_fault("full") && offset + (off_t)size > file.st_size) {
        errno = ENOSPC;
        return leave(-1);
    }
    if (size >= LEAST_VALUE_BYTES) last_write_of_values = omp_get_wtime();
    if (is_fault("lost") && size >= LEAST_VALUE_BYTES && calls_left-- <= 0)
        return leave(fallocate(descriptor, 0, offset, (off_t)size) ? -1 : (long)size);
    if (is_fault("power") || is_fault("late")) remember(descriptor, &file, offset, size);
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
int faulty_msync(void *address, size_t size, int flags) __asm__("msync");
void faulty_exit(int status) __asm__("_exit");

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
    return fstat(descriptor, &file) ? -1 : flush(file.st_ino, 0, LONG_MAX);
}

int faulty_syncfs(int descriptor) {
    (void)descriptor;
    return flush(0, 0, LONG_MAX);
}

int faulty_msync(void *address, size_t size, int flags) {
    (void)flags;
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start = 0, offset = 0, inode = 0;
    // NOLINTNEXTLINE(cert-err34-c): the kernel's own numbers
    while (start != (uintptr_t)address && fscanf(maps, "%lx-%*x %*s %lx %*s %lu%*[^\n]", &start, &offset, &inode) == 3)
        continue;
    fclose(maps);
    if (start != (uintptr_t)address) abort();
    return flush(inode, (off_t)offset, (off_t)(offset + size));
}

void faulty_exit(int status) {
    if (is_fault("late")) cut_power();
    syscall(SYS_exit_group, status);
}

int main(int argc, char **argv) {
    if (argc < 4) return EXIT_CANNOT_RUN;
    fault = argv[1];
    calls_left = strtol(argv[2], NULL, 10);
    srandom(calls_left);
    return command_encode(argc - 2, argv + 2);
}
