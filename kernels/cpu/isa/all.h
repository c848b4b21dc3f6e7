// The instruction sets that this compiler can build for.
#pragma once
#include "kernels/cpu/isa.h"

#ifdef __x86_64__
extern const isa ISA_AVX512_BF16, ISA_AVX512, ISA_AVX2, ISA_AVX;

#if __has_include(<amxtileintrin.h>) || __has_include(<amxintrin.h>) // from GCC 11 and Clang 11
#define HAS_AMX
extern const isa ISA_AMX_HALF, ISA_AMX_EXACT;
void amx_multiply(const strip_product *product);
void amx_claim_registers(void);
void amx_release_registers(void);
#define AMX_KERNELS                                                                                                    \
    .multiply = amx_multiply, .claim_registers = amx_claim_registers, .release_registers = amx_release_registers
#endif
#endif

extern const isa ISA_BASELINE;
