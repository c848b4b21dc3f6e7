// The number formats of weights and embeddings, and conversion to and from float32.
#pragma once
#include <stddef.h>

typedef enum { TYPE_F32, TYPE_F16, TYPE_BF16, TYPE_Q8_0 } value_type;

// Q8_0 is for weights only: blocks of one FP16 scale and 32 int8 values.
enum { Q8_VALUES = 32, Q8_BYTES = 34 };

size_t values_bytes(value_type type, size_t count);

// Exact. `in` need not be aligned. For Q8_0, `count` is a multiple of 32.
void values_widen(float *out, const void *in, value_type type, size_t count);

// Rounds to nearest even; a value out of range becomes infinite. Not for Q8_0.
void values_narrow(void *out, value_type type, const float *in, size_t count);
