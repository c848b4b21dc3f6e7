// How a chain of products is cut into tiles, and the order in which they are handed out.
#pragma once
#include "kernels/cuda/hopper/chain.cuh"

// The CLUSTER blocks of a cluster take tiles one above the other, and each reads its share of their weights for all.
template <int ROWS_, int COLUMNS_, int CLUSTER_> struct tile_shape {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, CLUSTER = CLUSTER_, SLABS = ROWS / MMA_ROWS;
};

// Results that are stored as floats take twice the room, and get a narrower tile than those stored as halves.
// Every tiling adds a row's terms in the same order, and so gives the same bits.
template <class Wide, class Narrow> struct tiling {
    using wide = Wide;
    using narrow = Narrow;
    static constexpr int CLUSTER = Wide::CLUSTER;
    static_assert(Narrow::CLUSTER == CLUSTER);
};

__host__ __device__ constexpr bool is_narrow(int strip_bytes) { return strip_bytes > STRIP * int(sizeof(half)); }

// A product as the kernel takes it.
struct tiled_product {
    CUtensorMap in, weight, out; // `out` counts in halves, whatever it holds
    any_epilogue epilogue;
    const float *bias, *gain;
    int outputs, steps; // a step is TILE_DEPTH inputs
    int strip_bytes;
    bool narrow;
    int slabs, columns;          // of one tile
    int row_tiles, column_tiles; // in clusters
    int band;
    reuse weight_reuse;
};

struct tiled_chain {
    tiled_product products[MAX_PRODUCTS];
    int count, rows;
    chain_counters *counters, *later_counters;
};

struct job {
    int product; // negative when there are no more
    int row, column;
};

// Tickets go product by product, so a tile comes after all that it waits for, and no order of blocks can deadlock.
// Within a product they go down a band of rows and then across, so that the tiles in flight share both operands.
template <int CLUSTER> DEVICE job job_of_ticket(const tiled_chain &chain, unsigned ticket) {
#pragma unroll 1
    for (int product = 0; product < chain.count; product++) {
        const tiled_product &of = chain.products[product];
        const unsigned tiles = of.row_tiles * of.column_tiles, band_tiles = of.band * of.column_tiles;
        if (ticket < tiles) {
            const int top = ticket / band_tiles * of.band, height = min(of.band, of.row_tiles - top);
            const int row = top + ticket % band_tiles % height, column = ticket % band_tiles / height;
            return {product, (row * CLUSTER + int(blockIdx.x % CLUSTER)) * of.slabs * MMA_ROWS, column * of.columns};
        }
        ticket -= tiles;
    }
    return {-1, 0, 0};
}
