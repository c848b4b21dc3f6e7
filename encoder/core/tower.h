// The vision tower: canvases in, embeddings out, on either back end.
#pragma once
#include "kernels/kernels.h"

#ifdef __cplusplus
extern "C++" {
#include <atomic>
}
using std::atomic_bool;
#else
#include <stdatomic.h>
#endif

typedef enum { DEVICE_AUTO, DEVICE_CPU, DEVICE_CUDA } device_kind;

typedef struct {
    device_kind device;
    int device_index;
    precision arithmetic;
    kernel_choice kernels;
    int threads;   // of the CPU back end; 0 for default_threads()
    bool is_guest; // in another program's process
} tower_options;

// Where the forward pass stops. Up to STAGE_BLOCK a row is a patch; after it, a token.
// STAGE_ALL is only ever parsed: tower_trace gives it.
typedef enum { STAGE_PATCHES, STAGE_EMBED, STAGE_BLOCK, STAGE_DOWNSAMPLE, STAGE_OUTPUT, STAGE_ALL } stage_kind;

typedef struct {
    stage_kind kind;
    int block; // for STAGE_BLOCK, from 0
} stage;

int stage_columns(stage stop);

// The shape of a canvas's result. The caller then gives it `values` of embedding_bytes().
embedding embedding_of(const canvas *pixels, stage stop, output_form form);
size_t embedding_bytes(const embedding *result);

typedef struct tower tower;
typedef struct tower_job tower_job;

// Starts the device, which takes a GPU about 0.2 s: do other work meanwhile.
// When DEVICE_AUTO has to take the CPU, why->text gives the reason; after any other success it is empty.
tower *tower_open(const tower_options *options, failure *why);
// `weights` must outlive the tower.
bool tower_load(tower *self, const model *weights, failure *why);
const backend *tower_backend(const tower *self);
int tower_device_index(const tower *self);
void tower_close(tower *self);

// A job holds one batch's buffers, which grow to the largest batch it has seen.
tower_job *tower_job_open(tower *self, failure *why);
void tower_job_close(tower_job *job);

typedef struct {
    const canvas *canvases;
    embedding *results; // one for each, from embedding_of
    int count;
    stage stop;                   // any but STAGE_PATCHES
    bool urgent;                  // as in packed_batch
    const atomic_bool *abandoned; // if it is not NULL and becomes true, the batch fails after the present block
} tower_batch;

// Threads with a job each may call this at once; one's copies then overlap another's compute.
// An image that overflows in 16 bits is encoded again in exact precision; the first such loads the weights a second
// time.
bool tower_encode(tower_job *job, const tower_batch *batch, failure *why);

// Is lent one stage's values. To stop the pass, it fails.
typedef bool stage_observer(void *context, stage reached, const embedding *result, failure *why);

// Shows every stage from STAGE_EMBED on, in one pass. Nothing is redone if it overflows.
bool tower_trace(tower_job *job, const canvas *pixels, value_type type, stage_observer *observe, void *context,
                 failure *why);

typedef enum { STEP_EMBED, STEP_QKV, STEP_ATTEND, STEP_PROJECT, STEP_MLP, STEP_MERGE, STEPS } step;

// For benchmarks: runs the job's last batch again, from pixels on the device to embeddings on the device. Its
// canvases must still be valid. If `step_ms` is not NULL, each step's time over all blocks is added to it.
bool tower_repeat(tower_job *job, double step_ms[STEPS], failure *why);
