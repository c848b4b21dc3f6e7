// 2^x in plain arithmetic, which gives the same bits with any C library.
#pragma once

// Within 2 ulp.
INLINE vector power_of_two(vector x) {
    static const float MINIMAX[] = {
        1.53533618e-4f, 1.33988744e-3f, 9.61843736e-3f, 5.55033247e-2f, 0.240226479f, 0.693147203f, 1};
    // Adding 1.5 * 2^23 rounds x to an integer in the low bits, which with the bias is the result's exponent.
    const float shifter = 0x1.8p23f + 127;
    const vector shifted = x + shifter, fraction = x - (shifted - shifter);
    vector sum = splat(MINIMAX[0]);
    for (size_t i = 1; i < sizeof MINIMAX / sizeof *MINIMAX; i++) sum = fused(sum, fraction, splat(MINIMAX[i]));
    return sum * (vector)((vector_bits)shifted << 23);
}
