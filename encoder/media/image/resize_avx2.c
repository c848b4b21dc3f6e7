// The two passes of the resize in AVX2, chosen at run time. Both put two taps of a sample side by side as 16-bit
// values, so that one vpmaddwd weighs and adds them.
#include "encoder/media/image/resize.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>

#define AVX2 __attribute__((target("avx2")))

// GCC has _mm_loadu_si32 and _mm_storeu_si32 only from version 11.
AVX2 static __m256i broadcast_32(const void *in) {
    int32_t bits;
    memcpy(&bits, in, sizeof bits);
    return _mm256_set1_epi32(bits);
}

AVX2 static void store_32(void *out, __m128i values) {
    memcpy(out, &(int32_t){_mm_cvtsi128_si32(values)}, sizeof(int32_t));
}

// Shifts 16 sums down and narrows them to 16 bits, within each half of the registers.
AVX2 static __m256i narrow(__m256i a, __m256i b, int precision) {
    const __m256i half = _mm256_set1_epi32(1 << (precision - 1)), shift = _mm256_set1_epi32(precision);
    return _mm256_packs_epi32(_mm256_srav_epi32(_mm256_add_epi32(a, half), shift),
                              _mm256_srav_epi32(_mm256_add_epi32(b, half), shift));
}

// [a.low + a.high | b.low + b.high]
AVX2 static __m256i add_halves(__m256i a, __m256i b) {
    return _mm256_add_epi32(_mm256_blend_epi32(a, b, 0xf0), _mm256_permute2x128_si256(a, b, 0x21));
}

AVX2 static void horizontal(uint8_t *out, size_t out_stride, const uint8_t *in, size_t in_stride,
                            const resize_filter *filter) {
    // Four pixels become [r0 r1 g0 g1 b0 b1 0 0 | r2 r3 g2 g3 b2 b3 0 0], their weights [w0 w1 ... | w2 w3 ...].
    const __m256i pair_pixels = _mm256_setr_epi8(0, -1, 3, -1, 1, -1, 4, -1, 2, -1, 5, -1, -1, -1, -1, -1, //
                                                 6, -1, 9, -1, 7, -1, 10, -1, 8, -1, 11, -1, -1, -1, -1, -1);
    const __m256i pair_weights = _mm256_setr_m128i(_mm_set1_epi32(0x03020100), _mm_set1_epi32(0x07060504));
    const resize_filter f = *filter; // a copy, which the stores cannot alias

    for (size_t x = 0; x < (size_t)f.outputs; x++, out += 3) {
        const uint8_t *pixels = in + (size_t)3 * f.first[x];
        __m256i sums[RESIZE_LINES] = {0};
        for (int j = 0; j < f.taps[x]; j += 4, pixels += 12) {
            const __m256i four = _mm256_broadcastq_epi64(_mm_loadu_si64(f.weights + x * f.pitch + j));
            const __m256i weights = _mm256_shuffle_epi8(four, pair_weights);
            for (int line = 0; line < RESIZE_LINES; line++) {
                const __m256i bytes = _mm256_broadcastsi128_si256(_mm_loadu_si128((void *)(pixels + line * in_stride)));
                const __m256i products = _mm256_madd_epi16(_mm256_shuffle_epi8(bytes, pair_pixels), weights);
                sums[line] = _mm256_add_epi32(sums[line], products);
            }
        }
        const __m256i words = narrow(add_halves(sums[0], sums[2]), add_halves(sums[1], sums[3]), f.precision);
        const __m128i result = _mm_packus_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
        // Each store's fourth byte is overwritten by the next pixel.
        store_32(out, result);
        store_32(out + out_stride, _mm_srli_si128(result, 4));
        store_32(out + 2 * out_stride, _mm_srli_si128(result, 8));
        store_32(out + 3 * out_stride, _mm_srli_si128(result, 12));
    }
}

AVX2 static void vertical(uint8_t *out, const uint8_t *const *lines, const resize_filter *filter, int index,
                          size_t bytes) {
    enum { RUN = sizeof(__m256i) };
    if (bytes < RUN) {
        resize_portable.vertical(out, lines, filter, index, bytes);
        return;
    }
    const int16_t *weights = filter->weights + (size_t)index * filter->pitch;
    const int taps = filter->taps[index], precision = filter->precision;
    const __m256i zero = _mm256_setzero_si256();

    for (size_t x = 0; x < bytes; x += RUN) {
        if (x > bytes - RUN) x = bytes - RUN; // the last run overlaps the one before
        __m256i sums[4] = {0};
        for (int j = 0; j < taps; j += 2) {
            const __m256i pair = broadcast_32(weights + j);
            const __m256i upper = _mm256_loadu_si256((void *)(lines[j] + x));
            const __m256i lower = j + 1 < taps ? _mm256_loadu_si256((void *)(lines[j + 1] + x)) : zero;
            const __m256i low = _mm256_unpacklo_epi8(upper, lower), high = _mm256_unpackhi_epi8(upper, lower);
            sums[0] = _mm256_add_epi32(sums[0], _mm256_madd_epi16(_mm256_unpacklo_epi8(low, zero), pair));
            sums[1] = _mm256_add_epi32(sums[1], _mm256_madd_epi16(_mm256_unpackhi_epi8(low, zero), pair));
            sums[2] = _mm256_add_epi32(sums[2], _mm256_madd_epi16(_mm256_unpacklo_epi8(high, zero), pair));
            sums[3] = _mm256_add_epi32(sums[3], _mm256_madd_epi16(_mm256_unpackhi_epi8(high, zero), pair));
        }
        _mm256_storeu_si256((void *)(out + x), _mm256_packus_epi16(narrow(sums[0], sums[1], precision),
                                                                   narrow(sums[2], sums[3], precision)));
    }
}

const resize_kernels *resize_fastest(void) {
    static const resize_kernels avx2 = {horizontal, vertical};
    return __builtin_cpu_supports("avx2") ? &avx2 : &resize_portable;
}
#else
const resize_kernels *resize_fastest(void) { return &resize_portable; }
#endif
