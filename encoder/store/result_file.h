// What can be told of one file in an output folder by reading it.
#pragma once
#include "encoder/store/manifest.h"

// Whether it holds the entry's result; if so, sets its checksum. An entry from release 0.1.0 has none, and its file
// passes unless it has a sector of zeros, which is what a power cut leaves and no embedding has.
bool result_file_is_whole(uint64_t *checksum, const char *path, const manifest_entry *entry);

// Whether it starts as glmvis's files of this format do, or as what a power cut leaves of one.
bool result_file_may_be_ours(const char *path, const format *kind);

// Whether each of its bytes is zero or equal to that of the file `whole`, which can then replace it at no loss.
bool result_file_is_remnant(const char *path, const char *whole);

// Removes the entry's file from the folder, and the folders that this empties. A file of another kind or size is no
// longer the one that glmvis wrote, and stays. Unless `removed` is NULL it gets the file's status, or zeros.
bool result_file_remove(struct stat *removed, const char *folder, const manifest_entry *entry, const char *extension,
                        failure *why);
