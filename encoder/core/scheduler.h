// What the commands need of an encoder beyond glmvis.h: to start one without waiting for its device.
#pragma once
#include "encoder/core/engine.h"
#include "encoder/core/request_options.h"
#include "encoder/glmvis.h"

// Takes over the engine, even if it fails. With a NULL engine, the encoder serves only the patches stage.
// It decodes on up to `threads` threads.
glmvis_encoder *scheduler_start(engine *started, int threads, failure *why);

// Hashes the weights and waits until the device holds them. glmvis_describe then has its answer.
bool scheduler_describe(glmvis_encoder *self, failure *why);

// Whether its weights can serve these options. glmvis_submit asks the same.
bool scheduler_accepts(const glmvis_encoder *self, const request_options *options, failure *why);

// Returns NULL. `error` may be NULL too.
void *give_error(glmvis_error *error, const failure *why);
failure failure_of_error(const glmvis_error *error);
