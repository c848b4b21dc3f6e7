// Float32 on any processor, in the compiler's own vectors of 16 bytes: NEON, SSE2 or whatever there is.
#define TARGET
#define VECTOR_BYTES 16
#include "kernels/cpu/isa/vector.h"

#ifdef __aarch64__
#include <arm_neon.h>
#define NAME "NEON"
INLINE vector fused(vector a, vector b, vector c) { return vfmaq_f32(c, a, b); }
enum { BLOCK_FEATURES = 5, BLOCK_VECTORS = 4 }; // with 6, GCC spills sums
#else
#define NAME "baseline vectors"
INLINE vector fused(vector a, vector b, vector c) { return a * b + c; }
enum { BLOCK_FEATURES = 6, BLOCK_VECTORS = 2 };
#endif

INLINE vector pick(vector_bits mask, vector a, vector b) {
    return (vector)((mask & (vector_bits)a) | (~mask & (vector_bits)b));
}
INLINE vector greater(vector a, vector b) { return pick((vector_bits)(a > b), a, b); }
INLINE vector lesser(vector a, vector b) { return pick((vector_bits)(a < b), a, b); }

#include "kernels/cpu/isa/float32.h"

const isa ISA_BASELINE = {NAME, FLOAT32_KERNELS, .most_strips = 2, .most_panels = 32};
