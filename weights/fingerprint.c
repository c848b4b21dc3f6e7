// Each chunk of values is hashed with XXH3, seeded by its place: as BF16 if that holds every value of it exactly, and
// otherwise as float32. The fingerprint is the sum of these hashes, so threads may take the chunks in any order.
#include "weights/fingerprint.h"

#include "weights/table.h"

#include <string.h>
#include <xxhash.h>

// Part of the fingerprint's definition. Small enough for a thread's stack, and a multiple of Q8_VALUES.
enum { CHUNK_VALUES = 16384 };
// A thread takes 2 MB of BF16 at a time, so that threads do not contend for one page table as they fault pages in.
enum { CHUNKS_A_TURN = 64 };

static uint64_t hash_chunk(const void *data, value_type type, size_t count, uint64_t seed) {
    if (type == TYPE_BF16) return XXH3_64bits_withSeed(data, values_bytes(type, count), seed);
    float wide[CHUNK_VALUES];
    uint16_t high_halves[CHUNK_VALUES], low_halves = 0;
    values_widen(wide, data, type, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t bits;
        memcpy(&bits, &wide[i], sizeof bits);
        high_halves[i] = bits >> 16;
        low_halves |= (uint16_t)bits;
    }
    return low_halves ? XXH3_64bits_withSeed(wide, count * sizeof *wide, seed)
                      : XXH3_64bits_withSeed(high_halves, count * sizeof *high_halves, seed);
}

uint64_t fingerprint_of(const model *weights) {
    const table_entry *table = table_entries();
    // The official epsilon adds nothing, so fingerprints that were stored before another was accepted still hold.
    const float epsilon = weights->rms_epsilon;
    uint64_t sum = epsilon == NORM_EPSILON ? 0 : XXH3_64bits(&epsilon, sizeof epsilon);
#pragma omp parallel reduction(+ : sum)
    for (int i = 0; i < table_count(weights->depth); i++) {
        const tensor *values = table_tensor(weights, &table[i]);
        const size_t count = (size_t)values->rows * values->columns;
#pragma omp for schedule(dynamic, CHUNKS_A_TURN) nowait
        for (size_t first = 0; first < count; first += CHUNK_VALUES)
            sum += hash_chunk((const uint8_t *)values->data + values_bytes(values->type, first), values->type,
                              count - first < CHUNK_VALUES ? count - first : CHUNK_VALUES, (uint64_t)i << 32 | first);
    }
    return sum;
}
