// Reading, writing, flushing and locking files.
#pragma once
#include "base/failure.h"

#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

// Writes it all, at `offset` or, for AT_POSITION, where the descriptor stands. `name` is for the failure.
enum { AT_POSITION = -1 };
bool write_all(int descriptor, const void *bytes, size_t size, long offset, const char *name, failure *why);
// False if the file ends first or cannot be read.
bool read_all(int descriptor, void *bytes, size_t size, long offset);

// Fails with "NAME: cannot write: CAUSE" from errno, which it keeps, and a remedy where there is one.
bool fail_to_write(failure *why, const char *name);

// Each waits for the disk: for an open file's bytes, a part of them, a named file's, the names in the folder that holds
// `path`, and everything on a descriptor's file system.
bool flush_file(int descriptor, const char *name, failure *why);
bool flush_range(int descriptor, long start, long end, const char *name, failure *why);
bool flush_path(const char *path, failure *why);
bool flush_folder_of(const char *path, failure *why);
bool flush_disk(int descriptor, const char *name, failure *why);
// Hands the file's bytes to the disk, which shortens a later flush. It waits only if the disk's queue is full.
void start_writeback(int descriptor);
// For a file that stays open and is not flushed: NFS reports a failed write only on a flush or a close.
bool check_writes(int descriptor, const char *name, failure *why);

// As `mkdir -p`.
bool make_folders(const char *path, failure *why);
// A file that is not there is no failure.
bool remove_file(const char *path, failure *why);

// Opens or creates a file for reading and writing, and locks it until it is closed. Returns -1 on failure.
int open_locked(const char *path, bool wait, const char *name, failure *why);

// Gives the file the permissions of `model` and, as far as the user may, its owner and group.
void copy_permissions(int descriptor, const struct stat *model);

// Whether nothing has that name, as opposed to its being out of reach for another cause.
bool is_gone(const char *path);

bool same_file(const struct stat *a, const struct stat *b);
// The same for two paths, both of which must exist.
bool same_file_at(const char *a, const char *b);

static inline int64_t nanoseconds(struct timespec time) {
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

// True for no bytes at all.
bool is_all_zeros(const void *bytes, size_t size);
