// The weights and the tower, started together. A GPU takes 0.2 s to start, so all else happens meanwhile.
#pragma once
#include "base/option.h"
#include "encoder/core/tower.h"
#include "weights/weights.h"

typedef struct {
    const char *model; // as weights_open takes it
    tower_options tower;
    double block_epsilon; // 0 for the weights' own
    // If not NULL, it is given each of engine_notices once that is known, on any thread.
    void (*on_notice)(const char *text);
} engine_options;

#define DEFAULT_ENGINE_OPTIONS ((engine_options){.tower.arithmetic = PRECISION_DEFAULT})

const char *precision_name(precision arithmetic);
bool parse_device(const option *self, const char *text, failure *why); // tower_options

// For an `engine_options *`.
// clang-format off
#define MODEL_AND_DEVICE_OPTIONS(engine) \
    TEXT_OPTION("-m", "--model", "PATH", &(engine)->model, \
                "a weight file or checkpoint folder\n(default: $GLMVIS_MODEL, then what `glmvis pull` downloaded)"), \
    CUSTOM_OPTION(NULL, "--device", "auto|cpu|cuda|cuda:N", parse_device, &(engine)->tower, \
                  "where the tower runs (default: auto, the GPU if there is one)")

#define ENGINE_OPTIONS(engine) \
    MODEL_AND_DEVICE_OPTIONS(engine), \
    CHOICE_OPTION(NULL, "--precision", "half|exact", &(engine)->tower.arithmetic, \
                  "16-bit operands, or results as from float32\n(default: half on a GPU, exact on the CPU)"), \
    NUMBER_OPTION("--block-eps", &(engine)->block_epsilon, 1e-12, 1, \
                  "the epsilon of the blocks' two norms\n(default: the weights' own, 1e-5; vLLM has 1e-6)")
// clang-format on

typedef struct engine engine;

// Returns once the weights' headers are read. The device goes on starting and loading in the background.
engine *engine_start(const engine_options *options, failure *why);
void engine_close(engine *self);

weights *engine_weights(const engine *self);
// The weights as the tower runs them, with the options applied.
const model *engine_model(const engine *self);

// Any thread may call these. The first waits for the device to start, the second for it to hold the weights.
const backend *engine_backend(engine *self, failure *why);
tower *engine_tower(engine *self, failure *why);

// What a user should hear of: stand-in weights, or a device or precision that is not the one hoped for.
// They end with NULL. Call it after engine_backend.
const char *const *engine_notices(const engine *self);
