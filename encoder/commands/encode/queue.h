// What the pipeline's threads share: the inputs that the encoder has been given, in input order.
//
//     the submitter  ->  the encoder (glmvis.h)  ->  writers  ->  the store
#pragma once
#include "encoder/commands/encode/answers.h"
#include "encoder/commands/encode/pipeline.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/queue.h>

typedef struct pipeline pipeline;

// One input, from the submitter to its writer.
typedef struct task {
    STAILQ_ENTRY(task) link;
    pipeline *shared;
    size_t turn;
    result *item;
    glmvis_request *request; // NULL if the input failed before that
    size_t held_bytes;       // of an archive's member, until it is decoded
    char *read_error;        // if its file changed while it was decoded
} task;

struct pipeline {
    pipeline_options options;
    request_options wanted;

    // The submitter's own.
    members members; // of the archive or the document that is being read

    answers *replies;            // NULL unless a folder answers a list
    atomic_bool any_unaccounted; // an input is out of reach or was refused, so nothing may be pruned
    sem_t ended;                 // wakes the main thread

    pthread_mutex_t lock; // of what follows
    pthread_cond_t may_submit, has_task, turn_passed;
    STAILQ_HEAD(, task) tasks;  // that no writer has taken
    size_t submitted, finished; // counts of tasks
    size_t turn;                // the task that may reach a store which wants its results in order
    size_t held_bytes;
    bool has_submitted_all; // there are no more inputs
    int writing;            // threads that are in the store
    pipeline_outcome outcome;
};

// Drops the listed inputs that need no work. One refusal stops the run, before anything has been spent on it.
bool admit_listed_inputs(pipeline *self, failure *why);
// The next input that needs work, or has failed.
bool next_admitted(pipeline *self, input *out);

void *run_submitter(void *shared);
void *run_writer(void *shared);

// Ends the run. Call it without the lock.
void pipeline_stop(pipeline *self, const failure *why);
