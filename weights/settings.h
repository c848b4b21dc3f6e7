// The settings that weight files carry, checked against the one set that glmvis implements.
#pragma once
#include "base/failure.h"

#include <cjson/cJSON.h>

// The key, in config.json and in a safetensors header, that marks stand-in weights.
#define STAND_IN_KEY "glmvis_synthetic"

// What the files may state as they please. Starts as zeros.
typedef struct {
    int depth;
    float epsilon; // of every RMSNorm
    bool stand_in;
    char other_budget[96]; // "KEY to VALUE", of a token budget that is not the default
} stated_settings;

// The failures give the cause; the caller adds the file's name.
bool settings_check_config(const cJSON *config, stated_settings *stated, failure *why);
// Takes processor_config.json or preprocessor_config.json.
bool settings_check_processor(const cJSON *config, stated_settings *stated, failure *why);
bool settings_check_gguf(const cJSON *metadata, stated_settings *stated, failure *why);

// The config.json of a tower of `depth` blocks.
cJSON *settings_config(int depth);
