// The weights and the tower, started together. A GPU takes 0.2 s to start, so all else happens meanwhile.
#pragma once
#include "encoder/core/tower.h"
#include "weights/weights.h"

typedef struct {
    const char *model; // as weights_open takes it
    tower_options tower;
    bool uses_default_budget; // then weights that state another are refused
} engine_options;

typedef struct engine engine;

// Returns once the weights' headers are read, and says so if they are stand-ins. The device goes on starting and
// loading in the background, and says so if `auto` has to take the CPU.
engine *engine_start(const engine_options *options, failure *why);
void engine_close(engine *self);

weights *engine_weights(const engine *self);

// Any thread may call these. The first waits for the device to start, the second for it to hold the weights.
const backend *engine_backend(engine *self, failure *why);
tower *engine_tower(engine *self, failure *why);
