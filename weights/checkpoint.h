// The files of a checkpoint folder beside the weights: its settings and its index of shards.
#pragma once
#include "weights/settings.h"

#include <cjson/cJSON.h>
#include <limits.h>

#define INDEX_FILE "model.safetensors.index.json"

typedef struct {
    char text[PATH_MAX];
} file_path;

// "FOLDER/NAME". One that is too long comes back empty, and so names no file.
file_path path_in(const char *folder, const char *name);

// Sets *out to the parsed object, or to NULL if there is no such file. The failure names the file.
bool checkpoint_read_json(cJSON **out, const char *folder, const char *name, failure *why);

// Whether `path` is the folder's index or one of its settings files, or would become one.
bool checkpoint_reads(const char *folder, const char *folder_of_path, const char *path);

// Checks whichever settings files the folder has.
bool checkpoint_check_settings(const char *folder, stated_settings *stated, failure *why);

// Sets *out to an object whose keys are the shards that hold the tower, or to NULL if the folder has no index.
// Each is a plain file name.
bool checkpoint_tower_shards(cJSON **out, const char *folder, failure *why);
