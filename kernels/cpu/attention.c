// Blocked attention with a running softmax. Scores are held as [key, query], so that each query has a vector lane to
// itself: its maximum and its sum need no reduction across lanes, and keep their order on any instruction set.
#include "kernels/cpu/attention.h"

#include "base/vectorised.h"
#include "kernels/cpu/blas.h"
#include "kernels/cpu/exponential.h"

#include <assert.h>
#include <math.h>

// Small enough for OpenBLAS's AVX-512 kernels to multiply in place, without packing.
enum { QUERIES = 128, KEYS = 96 };

typedef struct {
    float *out;
    const float *qkv;
    size_t batch_rows;
} attention;

// The matrices have one column for each query of the tile, and no gaps.
typedef struct {
    float queries[HEAD_WIDTH * QUERIES];
    float scores[KEYS * QUERIES];
    float weighted[HEAD_WIDTH * QUERIES]; // the sum of e^(score - maximum) v
    float total[QUERIES];                 // the sum of e^(score - maximum)
    float maximum[QUERIES];
} running_softmax;
static_assert(sizeof(running_softmax) <= SCRATCH_FLOATS * sizeof(float), "fits a thread's scratch");

// Turns a block's scores into weights, and brings the earlier sums to the new maximum.
VECTORISED static void weigh_scores(running_softmax *state, size_t keys, size_t queries) {
    float maximum[QUERIES], total[QUERIES], decay[QUERIES];
    for (size_t q = 0; q < queries; q++) maximum[q] = state->maximum[q], total[q] = 0;
    for (size_t key = 0; key < keys; key++) {
        const float *scores = state->scores + key * queries;
        for (size_t q = 0; q < queries; q++) maximum[q] = scores[q] > maximum[q] ? scores[q] : maximum[q];
    }
    for (size_t key = 0; key < keys; key++) {
        float *scores = state->scores + key * queries;
        for (size_t q = 0; q < queries; q++) total[q] += scores[q] = exponential(scores[q] - maximum[q]);
    }
    for (size_t q = 0; q < queries; q++) {
        decay[q] = exponential(state->maximum[q] - maximum[q]);
        state->total[q] = state->total[q] * decay[q] + total[q];
        state->maximum[q] = maximum[q];
    }
    for (size_t i = 0; i < HEAD_WIDTH; i++) {
        float *weighted = state->weighted + i * queries;
        for (size_t q = 0; q < queries; q++) weighted[q] *= decay[q];
    }
}

static void attend_tile(const void *context, tile at, float *scratch) {
    const attention *job = context;
    running_softmax *state = (running_softmax *)scratch;
    const int queries = at.rows.rows;
    const float *head = job->qkv + at.part * job->batch_rows * HEAD_WIDTH;
    const float *q = head + (size_t)at.rows.first_row * HEAD_WIDTH;
    const float *k = head + job->batch_rows * WIDTH + (size_t)at.image.first_row * HEAD_WIDTH;
    const float *v = k + job->batch_rows * WIDTH;

    for (int query = 0; query < queries; query++) {
        state->maximum[query] = -INFINITY;
        state->total[query] = 0;
        for (int i = 0; i < HEAD_WIDTH; i++)
            state->queries[i * queries + query] = q[query * HEAD_WIDTH + i] / sqrtf(HEAD_WIDTH);
    }
    memset(state->weighted, 0, sizeof(float) * HEAD_WIDTH * queries);

    for (int first = 0; first < at.image.rows; first += KEYS) {
        const int keys = at.image.rows - first < KEYS ? at.image.rows - first : KEYS;
        const size_t offset = (size_t)first * HEAD_WIDTH;
        blas_multiply(state->scores, false, (operand){k + offset, HEAD_WIDTH, CblasNoTrans},
                      (operand){state->queries, queries, CblasNoTrans}, keys, queries, HEAD_WIDTH);
        weigh_scores(state, keys, queries);
        blas_multiply(state->weighted, true, (operand){v + offset, HEAD_WIDTH, CblasTrans},
                      (operand){state->scores, queries, CblasNoTrans}, HEAD_WIDTH, queries, keys);
    }

    float *out = job->out + (size_t)at.rows.first_row * WIDTH + (size_t)at.part * HEAD_WIDTH;
    for (int query = 0; query < queries; query++, out += WIDTH)
        for (int i = 0; i < HEAD_WIDTH; i++) out[i] = state->weighted[i * queries + query] / state->total[query];
}

void cpu_attend(float *out, const float *qkv, const packed_batch *batch, const team *crew) {
    team_run(crew, (tiling){batch, 1, QUERIES, HEADS}, attend_tile, &(attention){out, qkv, batch->rows});
}
