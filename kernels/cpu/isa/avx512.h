// AVX-512's vector operations, which the BF16 kernels share.
#pragma once
#define VECTOR_BYTES 64
#include "kernels/cpu/isa/vector.h"

#include <immintrin.h>

INLINE vector fused(vector a, vector b, vector c) { return _mm512_fmadd_ps(a, b, c); }
INLINE vector greater(vector a, vector b) { return _mm512_max_ps(a, b); }
INLINE vector lesser(vector a, vector b) { return _mm512_min_ps(a, b); }

// 24 of the 32 registers hold sums.
enum { BLOCK_FEATURES = 12, BLOCK_VECTORS = 2 };
