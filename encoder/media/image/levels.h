// From 16-bit, signed and float samples to 8 bits: which values are black and white.
#pragma once
#include "base/failure.h"

#include <stddef.h>

typedef struct {
    double low, high;
} sample_range;

typedef struct {
    enum { LEVELS_AUTO, LEVELS_STRETCH, LEVELS_RANGE } kind;
    sample_range range;
} levels_choice;

typedef enum {
    SAMPLE_U16,
    SAMPLE_U32,
    SAMPLE_S8,
    SAMPLE_S16,
    SAMPLE_S32,
    SAMPLE_F16,
    SAMPLE_F32,
    SAMPLE_F64
} sample_type;

typedef struct {
    void *samples; // packed, in the machine's byte order
    sample_type type;
    int width, height, channels;
    bool alpha;          // the last channel
    double white;        // by the samples' depth: 4095 for 12 bits, 1 for floats. Alpha is opaque there
    bool is_signed;      // whole numbers, for which no range is usual
    sample_range stated; // in the file's metadata; all zeros if there is none
} deep_picture;

// Replaces the samples with 8-bit ones, packed at the start of the same memory. Fails if the file leaves the range open
// and the user has not chosen one.
bool levels_apply(const deep_picture *in, const levels_choice *choice, failure *why);
