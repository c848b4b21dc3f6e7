// CIE L*a*b*, as TIFF stores it, to sRGB.
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    bool wide;   // 16 bits a sample
    bool offset; // a* and b* count from the middle of their range, and are not signed
    bool d50;    // the white point; otherwise D65
} lab_encoding;

// Converts `count` pixels into 8 bits a sample at the start of the same memory. A fourth channel is alpha.
void lab_to_rgb(void *pixels, size_t count, int channels, lab_encoding encoding);
