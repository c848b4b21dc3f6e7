// Operands as PARTS numbers in BF16. Each part holds the next 8 bits, so three hold a float exactly.
#pragma once
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512bf16")))
#include "kernels/cpu/isa/avx512.h"

enum { STEP_VALUES = 2 * LANES };

static const vector_bits LANE_NUMBERS = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};

INLINE vector_bits rounded_words(vector first, vector second) {
    const __m512i interleaved = (__m512i)(LANE_NUMBERS * 0x10001 + (LANES << 16));
    return (vector_bits)_mm512_permutexvar_epi16(interleaved, (__m512i)_mm512_cvtne2ps_pbh(second, first));
}

INLINE vector first_of(vector_bits words) { return (vector)(words << 16); }
INLINE vector second_of(vector_bits words) { return (vector)(words & 0xffff0000); }
INLINE vector leader_of(vector rows) { return _mm512_broadcastss_ps(_mm512_castps512_ps128(rows)); }

// Lines `index` and `index + 1` become one line of words in each part.
INLINE void pack_pair(line *out, int index, int v, vector first, vector second, row_mask followers) {
    if (followers) {
        const vector_bits leader = (vector_bits)leader_of((vector)rounded_words(first, second));
        first = _mm512_mask_sub_ps(first, followers, first, first_of(leader));
        second = _mm512_mask_sub_ps(second, followers, second, second_of(leader));
    }
    const size_t word = (size_t)index / 2;
    out += word / LANES * PARTS * LANES + word % LANES;
    for (int part = 0; part < PARTS; part++) {
        const vector_bits words = rounded_words(first, second);
        VECTOR(out[part * LANES], v) = (vector)words;
        first -= first_of(words);
        second -= second_of(words);
    }
}

TARGET static int pack_weights(strip out, const weight_rows *in) {
    const weight_rows from = *in;
    __m256i seen[PARTS] = {0};
    for (int value = 0; value < from.values; value += LANES) {
        const int place = from.first_value + value;
        line *to = out.lines + place / STEP_VALUES * STRIP + from.first_feature;
        const char *row = (const char *)from.start + value * sizeof(float);
        for (int feature = 0; feature < from.features; feature++, row += from.stride) {
            vector rest = _mm512_loadu_ps(row);
            for (int part = 0; part < PARTS; part++) {
                const __m256i rounded = (__m256i)_mm512_cvtneps_pbh(rest);
                ((__m256i *)&to[part * out.part_lines + feature])[place % STEP_VALUES / LANES] = rounded;
                rest -= (vector)((vector_bits)_mm512_cvtepu16_epi32(rounded) << 16);
                seen[part] |= rounded;
            }
        }
    }
    int parts = PARTS;
    while (parts > 1 && _mm256_testz_si256(seen[parts - 1], seen[parts - 1])) parts--;
    return parts;
}

#include "kernels/cpu/isa/activations.h"
