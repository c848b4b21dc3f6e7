// Runs inputs through the tower to a store. One image is a run of one.
#pragma once
#include "encoder/commands/encode/progress.h"
#include "encoder/core/scheduler.h"
#include "encoder/sources/inputs.h"
#include "encoder/store/store.h"

typedef struct {
    inputs *sources;
    store *target;
    encode_settings *settings;
    glmvis_encoder *encoder;
    engine *engine; // the encoder's; NULL for the patches stage
    bool show_progress;
} pipeline_options;

typedef struct {
    progress counts;
    store_report report;
    bool has_seen_all; // of the inputs
    bool stopped;      // before the end: by a signal, or else for the reason in `why`
    int signal;        // SIGINT or SIGTERM, or 0
    failure why;
} pipeline_outcome;

// Fills in the options through which a store reaches the pipeline.
void pipeline_connect(store_options *options);

// Names each input that fails, and goes on; then closes the store. Once a process: its threads are left to end with
// it, since a batch on the CPU can take minutes.
void pipeline_run(pipeline_outcome *outcome, const pipeline_options *options);
