// What `check` measures. points.h says what it means.
#pragma once
#include "encoder/commands/compare/difference.h"
#include "encoder/formats/stages.h"
#include "weights/digest.h"

#define VLLM_BLOCK_EPSILON 1e-6f
// A picture is shrunk to this where the CPU has to encode it, so that a check takes seconds.
enum { CPU_TOKENS = 64 };

// The runs that are set against the device's in exact precision.
typedef enum { RUN_HALF, RUN_CPU, RUN_VLLM_EPSILON, RUNS } other_run;

typedef struct {
    const char *name;
    bool is_flat;
    int tokens;
    difference from_exact[RUNS];
    bool overflowed;           // in 16 bits
    float largest[MAX_STAGES]; // absolute value at each stage; infinite if one is not finite
} picture_findings;

typedef struct {
    char *path;
    digest sha256;
    digest named_for; // the download cache names a file for its hash; otherwise empty
} file_findings;

typedef struct {
    char *weights_path, *fingerprint;
    bool stand_in;
    int depth;
    float epsilon;
    file_findings *files; // a growing array
    float score_bounds[MAX_DEPTH];

    char *device;
    failure no_gpu; // why the device is the CPU, if that was not asked for
    bool made[RUNS];
    digest patches_sha256;      // of the first picture, det112.png
    picture_findings *pictures; // a growing array
} findings;

typedef struct {
    const char *model; // as weights_open takes it
    tower_options tower;
    int max_tokens; // 0 for the default
    char **images;  // in place of the built-in pictures, but for det112.png
    int image_count;
} check_options;

// A failure of an image has FAILURE_INPUT. Call findings_free in either case.
bool findings_measure(findings *out, const check_options *options, failure *why);
void findings_free(findings *self);
