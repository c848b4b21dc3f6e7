// The manifest that this process adds to. An index holds where each name's line lies. One thread at a time.
#pragma once
#include "base/staged_file.h"
#include "encoder/store/manifest.h"

typedef struct manifest manifest;

// Leaves the manifest at `path` alone if it is absent or has the settings of `header`. Otherwise it fails and names the
// difference, unless `overwrite` is set or nothing in it is done: then it removes the manifest and, if `folder` is not
// NULL, the files that it lists there.
bool manifest_vet(const char *path, const cJSON *header, bool overwrite, const char *folder, failure *why);

// Opens a vetted manifest or starts one, and keeps other processes out of it.
manifest *manifest_open(const char *path, const cJSON *header, failure *why);
void manifest_close(manifest *self);
// Lets manifest_find see another manifest's entries for this shard, where they are newer.
bool manifest_adopt(manifest *self, const char *path, shard share, failure *why);

// After a success, call manifest_entry_free.
bool manifest_find(manifest *self, const char *name, manifest_entry *entry);
bool manifest_read(const manifest *self, line_place place, manifest_entry *entry);

// Adds an entry, whole or not at all, and deletes `line`. `place` may be NULL.
bool manifest_append(manifest *self, const char *name, cJSON *line, line_place *place, failure *why);

// Rewrites the file without the entries that later ones have replaced, if there are any. Call it last.
bool manifest_compact(manifest *self, failure *why);
