#include "kernels/cpu/score_bound.h"

#include <math.h>

static float larger_of_pair(const float *gain) { return fmaxf(fabsf(gain[0]), fabsf(gain[HEAD_WIDTH / 2])); }

// After RMSNorm a head's length is at most 8, and rotation only mixes the two values of a pair. So q k / 8 is at most 8
// times the largest product of a q gain and a k gain within one pair.
float block_score_bound(const block_weights *block) {
    float q_gain[HEAD_WIDTH], k_gain[HEAD_WIDTH], largest = 0;
    values_widen(q_gain, block->q_norm.data, block->q_norm.type, HEAD_WIDTH);
    values_widen(k_gain, block->k_norm.data, block->k_norm.type, HEAD_WIDTH);
    for (int i = 0; i < HEAD_WIDTH / 2; i++)
        largest = fmaxf(largest, larger_of_pair(q_gain + i) * larger_of_pair(k_gain + i));
    return (float)(sqrt(HEAD_WIDTH) * M_LOG2E * largest);
}
