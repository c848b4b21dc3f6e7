// The native vector. Each file of this folder is one instruction set: it defines TARGET and VECTOR_BYTES, includes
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
