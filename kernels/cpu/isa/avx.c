// Float32 with AVX, for processors that have no FMA.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx")))
#define VECTOR_BYTES 32
#include "kernels/cpu/isa/vector.h"

#include <immintrin.h>

INLINE vector fused(vector a, vector b, vector c) { return a * b + c; }
INLINE vector greater(vector a, vector b) { return _mm256_max_ps(a, b); }
INLINE vector lesser(vector a, vector b) { return _mm256_min_ps(a, b); }

// 12 of the 16 registers hold sums.
enum { BLOCK_FEATURES = 6, BLOCK_VECTORS = 2 };

#include "kernels/cpu/isa/float32.h"

const isa ISA_AVX = {"AVX", FLOAT32_KERNELS, .most_strips = 2, .most_panels = 32};
#endif
