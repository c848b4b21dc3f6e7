// Half precision: operands rounded to BF16, multiplied by AVX512-BF16 or by AMX.
#ifdef __x86_64__
enum { PARTS = 1 };
#include "kernels/cpu/isa/bf16.h"
#include "kernels/cpu/isa/bf16_rounding.h"

// Within 1e-4, a fortieth of BF16's rounding. The scaling takes the floor of x by itself.
INLINE vector power_of_two(vector x) {
    const vector fraction = _mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC);
    vector sum = fused(splat(0.0770670f), fraction, splat(0.2276449f));
    sum = fused(sum, fraction, splat(0.6951168f));
    return _mm512_scalef_ps(fused(sum, fraction, splat(1)), x);
}

INLINE vector multiply_words(vector weights, vector activations, vector sums) {
    return _mm512_dpbf16_ps(sums, (__m512bh)weights, (__m512bh)activations);
}

#include "kernels/cpu/isa/vector_multiply.h"

#define HALF_KERNELS                                                                                                   \
    PRECISION_HALF, PACKING_KERNELS, ROUNDING_KERNELS, .parts = PARTS, .most_strips = 4, .most_panels = 32

const isa ISA_AVX512_BF16 = {"AVX512-BF16", HALF_KERNELS, .multiply = vector_multiply};
#ifdef HAS_AMX
const isa ISA_AMX_HALF = {"AMX", HALF_KERNELS, AMX_KERNELS};
#endif
#endif
