// e^x in plain arithmetic, which vectorises and gives the same bits with any C library.
#pragma once
#include <stdint.h>
#include <string.h>

// Within 2 ulp for |x| <= 60, and constant beyond: no sum would notice, and subnormal results are slow. NaN stays NaN.
static inline float exponential(float x) {
    x = x < -60.f ? -60.f : x;
    x = x > 60.f ? 60.f : x;

    // x = n ln 2 + r. Adding 1.5 * 2^23 rounds n into the low bits; ln 2 is split so that the first product is exact.
    const float shifted = x * 1.44269504f + 0x1.8p23f, n = shifted - 0x1.8p23f;
    const float r = x - n * 0x1.63p-1f + n * 2.12194440e-4f;
    const float tail = 0.5f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f + r * (1 / 720.f + r * (1 / 5040.f)))));

    uint32_t bits;
    float power_of_two;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 127) << 23;
    memcpy(&power_of_two, &bits, sizeof bits);
    return (1 + (r + r * r * tail)) * power_of_two;
}
