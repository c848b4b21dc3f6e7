// Powers of two without the special function unit, two at a time.
#pragma once
#include "kernels/cuda/device.cuh"

// 2^low and 2^high as a pair of BF16, for exponents from -126 to 127; -127 gives 0. The relative error is under
// 0.0051, and 0.0019 in the root mean square; rounding to BF16 alone would give 0.0039 and 0.0017.
//
// The work is made to depend on `after`, an earlier result. ptxas would otherwise gather all calls into one dense run.
DEVICE uint32_t cubic_exp2(float low, float high, uint32_t after) {
    // Added to x, this leaves x's fraction f in byte 0, the result's exponent in byte 1, and then 0x00 and 0x47.
    const float split = __uint_as_float(after) * 0 + (0x1p15f + 127);
    const uint32_t a = __float_as_uint(low + split), b = __float_as_uint(high + split);
    const uint32_t exponents = __byte_perm(a, b, 0x6521), seven_plus_f = __byte_perm(a, b, 0x7430); // the last in FP16

    // A cubic for (2^f - 1) 2^-17. That is subnormal in FP16, so its bits are BF16's mantissa, already rounded.
    // Of all nearby FP16 constants, these give the least error over the 256 values of f.
    const auto both = [](float value) { return __float2half2_rn(value); };
    const half2 u = __hfma2(reinterpret_cast<const half2 &>(seven_plus_f), both(0x1.168p-7f), both(-0x1.a74p-5f));
    const half2 mantissas = __hfma2(__hfma2(u, u, both(0x1.cfp-12f)), u, both(-66 * 0x1p-24f));
    return exponents * 128 + reinterpret_cast<const uint32_t &>(mantissas);
}
