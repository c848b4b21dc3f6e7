// Exact precision on AMX, which multiplies three parts in BF16 sooner than AVX-512 multiplies one float.
#include "kernels/cpu/isa/all.h"

#ifdef HAS_AMX
enum { PARTS = MAX_PARTS };
#include "kernels/cpu/isa/bf16.h"
#include "kernels/cpu/isa/exact_power.h"

// Three parts take three times the room in the L2 cache, so a task has fewer panels.
const isa ISA_AMX_EXACT = {
    .name = "AMX",
    .arithmetic = PRECISION_EXACT,
    .parts = PARTS,
    .most_strips = 4,
    .most_panels = 16,
    PACKING_KERNELS,
    AMX_KERNELS,
};
#endif
