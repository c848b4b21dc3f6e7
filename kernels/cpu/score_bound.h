// How large a block's attention scores can be, whatever the image. It decides which softmax a GPU takes.
#pragma once
#include "kernels/model.h"

// Scores within this bound (in units of log2) need no shift when probabilities and v are BF16: summed over 2^19 keys
// and multiplied by a v of up to 2^16, they stay below float32's 2^128, and none underflows.
enum { SCORE_BOUND = 90 };

// In units of log2.
float block_score_bound(const block_weights *block);
