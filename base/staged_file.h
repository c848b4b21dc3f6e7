// A file that appears whole or not at all: it is written under a hidden name beside its place, and then renamed.
// The hidden name follows from the file's, so what a killed run left is taken over by the next.
#pragma once
#include "base/files.h"

#include <limits.h>

typedef struct staged_file {
    int descriptor;
    bool replaces; // an earlier file, whose permissions it has
    char path[PATH_MAX];
    char hidden[PATH_MAX]; // empty for a device, a pipe or standard output, which are written directly
} staged_file;

// A link is written through. Failures name `path`. After a success, call exactly one of commit, close and discard.
bool staged_file_open(staged_file *file, const char *path, failure *why);
// A file that replaces another is flushed first, so that a power cut leaves one of the two.
bool staged_file_commit(staged_file *file, failure *why);
// Leaves the file under its hidden name, for staged_file_place.
bool staged_file_close(staged_file *file, failure *why);
void staged_file_discard(staged_file *file);
// Writes `text` where the descriptor stands, and frees it.
bool staged_file_put(const staged_file *file, char *text, failure *why);

// Renames what is staged for `path`, if anything is.
bool staged_file_place(const char *path, failure *why);
// Removes it.
void staged_file_abandon(const char *path);
// The hidden name for a path that is not a link. The caller frees it.
char *staged_name(const char *path);

// Whether `path` is written directly.
bool is_stream(const char *path);
