// Runs inputs through the tower to a destination. One image is a run of one.
#pragma once
#include "encoder/commands/encode/progress.h"
#include "encoder/engine.h"
#include "encoder/store/store.h"

typedef struct {
    inputs *sources;
    destination *target;
    settings *how;
    engine *motor; // NULL for the patches stage
    bool show_progress;
} pipeline_options;

typedef struct {
    progress counts;
    bool stopped; // before the end: by a signal, or else for the reason in `why`
    int signal;   // SIGINT or SIGTERM, or 0
    failure why;
} pipeline_outcome;

// Fills in the engine's part of the settings, which takes reading all the weights and waiting for the device.
bool settings_identify(settings *how, engine *motor, failure *why);

// Names each input that fails, and goes on. It leaves the destination open, with no write under way if that is
// resumable. Once a process: its threads are left to end with it, since a batch on the CPU can take minutes.
void pipeline_run(pipeline_outcome *outcome, const pipeline_options *options);
