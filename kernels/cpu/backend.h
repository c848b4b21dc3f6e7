// The CPU back end with given kernels. cpu_open takes the fastest; tests and benchmarks take each in turn.
#pragma once
#include "kernels/cpu/isa.h"

backend *cpu_open_with(const isa *kernels, int threads, failure *why);
