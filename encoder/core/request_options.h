// What one request may choose, and the rows of an option table that choose it.
#pragma once
#include "encoder/core/tower.h"
#include "encoder/media/media_options.h"

// Start with DEFAULT_REQUEST_OPTIONS, set what was chosen, and then call request_options_complete.
typedef struct glmvis_options {
    media_options media;
    stage stop;
    output_form form;
    bool on_device, in_parts; // as in glmvis.h
} request_options;

#define DEFAULT_REQUEST_OPTIONS ((request_options){.stop.kind = STAGE_OUTPUT})

bool parse_stage(const option *self, const char *text, failure *why); // stage
bool parse_pool(const option *self, const char *text, failure *why);  // bool

// For a `request_options *`.
// clang-format off
#define REQUEST_OPTIONS(request) \
    CHOICE_OPTION(NULL, "--dtype", "f32|f16|bf16", &(request)->form.type, "the stored type (default: f32)"), \
    CUSTOM_OPTION(NULL, "--pool", "mean", parse_pool, &(request)->form.pool, "one row for each image or video"), \
    FLAG_OPTION(NULL, "--normalize", &(request)->form.normalize, "scale each row to unit length"), \
    CUSTOM_OPTION(NULL, "--stage", "patches|embed|block:N|downsample|output|all", parse_stage, &(request)->stop, \
                  "stop there; blocks count from 0, and patches needs no weights;\nall writes every stage of one image to a safetensors file"), \
    MEDIA_OPTIONS(&(request)->media)
// clang-format on

// Fills in the defaults, and refuses options that contradict each other.
bool request_options_complete(request_options *self, failure *why);
