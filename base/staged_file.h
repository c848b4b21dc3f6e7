// A file that appears whole or not at all: it is written under a hidden name beside its place, and then renamed.
// The hidden name follows from the file's, so what a killed run left is taken over by the next.
#pragma once
#include "base/failure.h"

#include <limits.h>
#include <stddef.h>
#include <sys/stat.h>

typedef struct {
    int descriptor;
    char path[PATH_MAX];
    char hidden[PATH_MAX]; // empty for a device, a pipe or standard output, which are written directly
} staged_file;

// Failures name `path`. After a success, call exactly one of commit and discard.
bool staged_file_open(staged_file *file, const char *path, failure *why);
bool staged_file_commit(staged_file *file, failure *why);
void staged_file_discard(staged_file *file);
// Writes `text` where the descriptor stands, and frees it.
bool staged_file_put(const staged_file *file, char *text, failure *why);

// Whether `path` is written directly.
bool is_stream(const char *path);

// Writes it all, at `offset` or, for AT_POSITION, where the descriptor stands. `name` is for the failure.
enum { AT_POSITION = -1 };
bool write_all(int descriptor, const void *bytes, size_t size, long offset, const char *name, failure *why);

// Fails with "NAME: cannot write: CAUSE" from errno, and a remedy where there is one.
bool fail_to_write(failure *why, const char *name);

// As `mkdir -p`.
bool make_folders(const char *path, failure *why);

// Opens or creates a file for reading and writing, and locks it until it is closed. Returns -1 on failure.
int open_locked(const char *path, bool wait, const char *name, failure *why);

bool same_file(const struct stat *a, const struct stat *b);
