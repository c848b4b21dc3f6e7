// Exact precision on AMX, which multiplies three parts in BF16 sooner than AVX-512 multiplies one float.
#include "kernels/cpu/isa/all.h"

#ifdef HAS_AMX
enum { PARTS = MAX_PARTS };
#include "kernels/cpu/isa/bf16.h"
#include "kernels/cpu/isa/exact_power.h"

const isa ISA_AMX_EXACT = {"AMX",       PRECISION_EXACT,  PACKING_KERNELS,  .parts = PARTS,
                           AMX_KERNELS, .most_strips = 4, .most_panels = 16};
#endif
