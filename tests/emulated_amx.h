// AMX's micro-kernel with its tile instructions in plain C, for processors that have only AVX512-BF16.
#pragma once
#include "kernels/cpu/isa.h"

// NULL if this build or this processor cannot run even that.
const isa *emulated_amx(precision arithmetic);
