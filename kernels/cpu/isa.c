// Asks the processor and the system which kernels can run.
#include "kernels/cpu/isa/all.h"

#ifdef HAS_AMX
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

// Linux has the tile registers off until a process asks, since they make each signal's frame 8 KB larger.
static bool amx_is_usable(void) {
    enum { AMX_BF16 = 1 << 22, AMX_TILE = 1 << 24, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && edx & AMX_BF16 && edx & AMX_TILE &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#endif

void isa_list(const isa *usable[MAX_ISAS]) {
#ifdef __x86_64__
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq");
    const bool bf16 = avx512 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512bf16");
#ifdef HAS_AMX
    if (bf16 && amx_is_usable()) {
        *usable++ = &ISA_AMX_HALF;
        *usable++ = &ISA_AMX_EXACT;
    }
#endif
    if (bf16) *usable++ = &ISA_AVX512_BF16;
    if (avx512) *usable++ = &ISA_AVX512;
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) *usable++ = &ISA_AVX2;
    if (__builtin_cpu_supports("avx")) *usable++ = &ISA_AVX;
#endif
    *usable++ = &ISA_BASELINE;
    *usable = NULL;
}

const isa *isa_choose(precision arithmetic) {
    const isa *usable[MAX_ISAS];
    isa_list(usable);
    for (const isa **next = usable; *next; next++)
        if (arithmetic == PRECISION_HALF || (*next)->arithmetic == PRECISION_EXACT) return *next;
    return &ISA_BASELINE;
}
