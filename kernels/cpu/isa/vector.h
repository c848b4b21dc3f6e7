// The native vector. Each source file here is one instruction set: it defines TARGET and VECTOR_BYTES, includes
// this, defines the operations declared below, and then includes the kernels, which are written once in their terms.
#pragma once
#include "kernels/cpu/isa/all.h"

#include <stdint.h>
#include <string.h>

#define INLINE TARGET static inline __attribute__((always_inline))

typedef float vector __attribute__((vector_size(VECTOR_BYTES), may_alias));
typedef uint32_t vector_bits __attribute__((vector_size(VECTOR_BYTES)));

enum { LINE_VECTORS = sizeof(line) / sizeof(vector) };

// The index-th vector of a line, to read or to assign.
#define VECTOR(of_line, index) (((vector *)(of_line).lanes)[index])

INLINE vector splat(float value) { return value - (vector){0}; }

// a * b + c, rounded once if the processor can
INLINE vector fused(vector a, vector b, vector c);
// Both give b if it is NaN.
INLINE vector greater(vector a, vector b);
INLINE vector lesser(vector a, vector b);
// 2^x, for |x| up to 126. NaN stays NaN.
INLINE vector power_of_two(vector x);
// Stores the v-th vectors of lines `index` and `index + 1` of a panel of floats in the packed panel `out`.
INLINE void pack_pair(line *out, int index, int v, vector first, vector second, row_mask followers);
