// How large a block's attention scores can get, from its weights alone. A small bound lets the GPU take its faster
// softmax, and the CPU keep q and k in one BF16 part.
#pragma once
#include "kernels/model.h"

#include <math.h>
#include <stdbool.h>

// Scores within this bound (in units of log2) need no shift when probabilities and v are BF16: summed over 2^19 keys
// and multiplied by a v of up to 2^16, they stay below float32's 2^128, and none underflows.
#define SCORE_BOUND 90.f

// BF16's rounding of v averages out only over many keys. Shorter images keep FP16, and spend little on attention.
enum { LEAST_BOUNDED_ROWS = 1024 };

// A gain of q times attention's scale and log2(e), with which scores come out in units of log2.
static inline float scaled_q_gain(float gain) { return (float)(gain * M_LOG2E / sqrt((double)HEAD_WIDTH)); }

// The largest score that any input can give, in units of log2. After RMSNorm a head's length is at most 8, and rotation
// only mixes the two values of a pair. So it is 64 times the largest product of a q gain and a k gain within one pair.
static inline float score_bound(const block_weights *block) {
    float q[HEAD_WIDTH], k[HEAD_WIDTH], largest = 0;
    values_widen(q, block->q_norm.data, block->q_norm.type, HEAD_WIDTH);
    values_widen(k, block->k_norm.data, block->k_norm.type, HEAD_WIDTH);
    for (int low = 0; low < HEAD_WIDTH / 2; low++) {
        const int high = low + HEAD_WIDTH / 2;
        const float q_gain = scaled_q_gain(fmaxf(fabsf(q[low]), fabsf(q[high])));
        largest = fmaxf(largest, q_gain * fmaxf(fabsf(k[low]), fabsf(k[high])));
    }
    return (float)HEAD_WIDTH * largest;
}

// If so, the block takes the bounded softmax in 16 bits, for images of at least LEAST_BOUNDED_ROWS patches.
static inline bool has_bounded_scores(const block_weights *block) { return score_bound(block) <= SCORE_BOUND; }
