// What the pipeline's threads share: one queue of pieces in input order, under one lock.
//
//     decoders (a thread a core)  ->  encoders (a batch each)  ->  writers  ->  the store
//
// A piece is one canvas: an image, or a pair of a video's frames. It joins the queue when memory is granted for it.
// Grants go in input order, so the oldest piece never waits for memory that later ones hold.
#pragma once
#include "encoder/commands/encode/answers.h"
#include "encoder/commands/encode/pipeline.h"

#include <pthread.h>
#include <semaphore.h>
#include <sys/queue.h>

// One batch is on the card, the next is queued behind it, and the last is being written out.
enum { ENCODERS = 3 };

typedef struct {
    result *item; // until the store takes it over
    bool is_video;
    // The writers' part.
    int pieces_written;
    bool failed;
    double *sum; // of a pooled video's pairs
} task;

typedef enum { PIECE_DECODING, PIECE_DECODED, PIECE_ENCODED, PIECE_WRITING } piece_state;

typedef struct piece {
    TAILQ_ENTRY(piece) link;
    piece_state state;
    task *owner;
    int index; // within its owner
    bool last;
    char *error; // a piece that failed has no canvas, and only keeps its place in the order
    canvas pixels;
    int tokens;
    size_t granted_bytes;
    embedding values;     // in the buffer of its batch
    void *own_values;     // or here, if that batch failed and it went alone
    precision arithmetic; // that they were computed in
    int *unwritten;       // counts the pieces that hold that buffer
} piece;

// What one batch's values lie in: a job of the tower, or for the patches stage plain memory.
typedef struct {
    tower_job *job;
    char *patches;
} batch_buffer;

typedef struct {
    pipeline_options options;

    pthread_mutex_t feed; // held while an input is taken, which may mean waiting for a line
    size_t taken;
    archive_members members; // of the archive that is being read
    answers *replies;        // NULL unless a folder answers a list

    pthread_mutex_t lock; // of what follows
    pthread_cond_t may_join, may_encode, may_write, batch_written;
    sem_t ended; // wakes the main thread
    TAILQ_HEAD(, piece) pieces;
    piece *unbatched; // the first piece that no encoder has taken, or NULL
    size_t turn;      // the input that may join next
    size_t granted_bytes;
    int unbatched_tokens, batched_tokens;
    int decoders, computing, writing; // threads that are at it
    bool is_write_turn_taken;         // for a store that wants its results in order
    atomic_bool any_unaccounted;      // an input is out of reach or was refused, so nothing may be pruned
    batch_buffer idle[ENCODERS];      // a stack, so that a further job is opened only when all are in use
    int idle_count;
    pipeline_outcome outcome;
} pipeline;

// Drops the listed inputs that need no work. One refusal stops the run, before anything has been spent on it.
bool feed_admit_listed(pipeline *self, failure *why);
// The next input that needs work, or has failed. Call it with the feed's lock.
bool feed_next(pipeline *self, input *out);

void *run_decoder(void *shared);
void *run_encoder(void *shared);
void *run_writer(void *shared);

// Ends the run. Call it without the lock.
void pipeline_stop(pipeline *self, const failure *why);

// Whether a piece's values are one term of a video's mean, which come as float32 and not normalised.
static inline bool is_partial_mean(const piece *part, const encode_settings *settings) {
    return settings->request.form.pool && part->owner->is_video;
}
