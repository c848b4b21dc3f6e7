// AMX's tile instructions. Every tile is 16 consecutive lines.
#include "kernels/cpu/isa/all.h"

#ifdef HAS_AMX
#include <immintrin.h>

#define TARGET __attribute__((target("amx-tile,amx-bf16")))
#define TILE_ZERO(tile) _tile_zero(tile)
#define TILE_LOAD(tile, lines) _tile_loadd(tile, lines, sizeof(line))
#define TILE_STREAM(tile, lines) _tile_stream_loadd(tile, lines, sizeof(line))
#define TILE_STORE(tile, lines) _tile_stored(tile, lines, sizeof(line))
#define TILE_MULTIPLY(sums, left, right) _tile_dpbf16ps(sums, left, right)
#include "kernels/cpu/isa/tile_multiply.h"

TARGET void amx_multiply(const strip_product *product) {
    __asm__ volatile("" ::: "memory"); // GCC's tile loads do not say that they read memory
    tile_multiply(product);
}

TARGET void amx_claim_registers(void) {
    static const struct {
        alignas(64) uint8_t palette;
        uint8_t reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } shapes = {1, {0}, {64, 64, 64, 64, 64, 64, 64, 64}, {16, 16, 16, 16, 16, 16, 16, 16}};
    _tile_loadconfig(&shapes);
}

// Otherwise each switch of threads would save 8 KB, and the core could not sleep deeply.
TARGET void amx_release_registers(void) { _tile_release(); }
#endif
