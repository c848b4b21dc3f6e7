// Float32 with AVX-512.
#ifdef __x86_64__
#define TARGET __attribute__((target("avx512f,avx512dq")))
#include "kernels/cpu/isa/avx512.h"

#include "kernels/cpu/isa/float32.h"

const isa ISA_AVX512 = {"AVX-512", FLOAT32_KERNELS, .most_strips = 4, .most_panels = 32};
#endif
