#include "tests/emulated_amx.h"

#include "kernels/cpu/isa/all.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAS_AMX
#define TARGET __attribute__((target("avx512f")))

typedef union {
    float sums[LANES][LANES];
    uint32_t words[LANES][LANES];
} tile;

static _Thread_local tile tiles[8];
static _Thread_local bool claimed;

// In the order of Intel's description of TDPBF16PS: the low and the high halves of the words have sums of their own.
TARGET static void multiply(tile *restrict sums, const tile *left, const tile *right) {
    typedef uint32_t words __attribute__((vector_size(sizeof(line)), aligned(4), may_alias));
    typedef float floats __attribute__((vector_size(sizeof(line)), aligned(4), may_alias));
    if (!claimed) abort(); // as the processor would
    for (int row = 0; row < LANES; row++) {
        floats low = {0}, high = {0};
        for (int k = 0; k < LANES; k++) {
            const words a = left->words[row][k] + (words){0}, b = *(const words *)right->words[k];
            low += (floats)(a << 16) * (floats)(b << 16);
            high += (floats)(a & 0xffff0000) * (floats)(b & 0xffff0000);
        }
        *(floats *)sums->sums[row] += low + high;
    }
}

#define TILE_ZERO(number) memset(&tiles[number], 0, sizeof(tile))
#define TILE_LOAD(number, lines) memcpy(&tiles[number], lines, sizeof(tile))
#define TILE_STREAM TILE_LOAD
#define TILE_STORE(number, lines) memcpy(lines, &tiles[number], sizeof(tile))
#define TILE_MULTIPLY(sums, left, right) multiply(&tiles[sums], &tiles[left], &tiles[right])
#include "kernels/cpu/isa/tile_multiply.h"

static void claim(void) { claimed = true; }
static void release(void) { claimed = false; }

const isa *emulated_amx(precision arithmetic) {
    static isa emulated[2];
    if (isa_choose(PRECISION_HALF)->arithmetic != PRECISION_HALF) return NULL;
    isa *kernels = &emulated[arithmetic];
    *kernels = arithmetic == PRECISION_HALF ? ISA_AMX_HALF : ISA_AMX_EXACT;
    kernels->name = "emulated AMX";
    kernels->multiply = tile_multiply;
    kernels->claim_registers = claim;
    kernels->release_registers = release;
    return kernels;
}
#else
const isa *emulated_amx(precision arithmetic) {
    (void)arithmetic;
    return NULL;
}
#endif
