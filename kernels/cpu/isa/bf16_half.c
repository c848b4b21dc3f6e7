// Half precision: operands rounded to BF16, multiplied by AVX512-BF16 or by AMX.
#ifdef __x86_64__
#define ARITHMETIC PRECISION_HALF
enum { PARTS = 1 };
#include "kernels/cpu/isa/bf16.h"

INLINE vector multiply_words(vector weights, vector activations, vector sums) {
    return _mm512_dpbf16_ps(sums, (__m512bh)weights, (__m512bh)activations);
}

#include "kernels/cpu/isa/vector_multiply.h"

const isa ISA_AVX512_BF16 = {"AVX512-BF16", PACKING_KERNELS, .parts = PARTS, .multiply = vector_multiply,
                             .most_strips = 4};
#ifdef HAS_AMX
const isa ISA_AMX_HALF = {"AMX", PACKING_KERNELS, .parts = PARTS, AMX_KERNELS, .most_strips = 4};
#endif
#endif
