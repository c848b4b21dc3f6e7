// The settings that weight files carry, checked against the one set that glmvis implements.
#pragma once
#include "kernels/base/failure.h"

#include <cjson/cJSON.h>

// The key, in config.json and in a safetensors header, that marks stand-in weights.
#define STAND_IN_KEY "glmvis_synthetic"

// The failures give the cause; the caller adds the file's name. *depth is set if the file states one.
bool settings_check_config(const cJSON *config, int *depth, failure *why);
// Takes processor_config.json or preprocessor_config.json.
bool settings_check_processor(const cJSON *config, failure *why);
bool settings_check_gguf(const cJSON *metadata, int *depth, failure *why);

// The config.json of a tower of `depth` blocks.
cJSON *settings_config(int depth);
