// Finding, mapping and checking the tower's weights.
#pragma once
#include "base/failure.h"
#include "kernels/model.h"

typedef struct weights weights;

// `path` is a weight file or a checkpoint folder. NULL means $GLMVIS_MODEL, then the download cache, in which
// stand-in weights are never taken. Reads headers only.
weights *weights_open(const char *path, failure *why);
// Looks in the download cache alone.
weights *weights_open_cached(failure *why);
void weights_close(weights *self);

const model *weights_model(const weights *self);
const char *weights_path(const weights *self);
// The files that hold the tower's tensors; NULL past the last.
const char *weights_file(const weights *self, int index);
bool weights_are_stand_in(const weights *self);

// For a run that leaves part of its token budget to the defaults: fails if the files state another.
bool weights_check_default_budget(const weights *self, failure *why);

// 16 hex digits, equal for equal values in any layout. The first call reads every tensor, on several threads.
// Any thread may call it.
const char *weights_fingerprint(weights *self);
// Fails if the files have changed since they were opened. Ask after reading the tensors, and before using the result.
bool weights_are_intact(weights *self, failure *why);

// Whether writing to `path` would change these weights or their settings.
bool weights_include(const weights *self, const char *path);
