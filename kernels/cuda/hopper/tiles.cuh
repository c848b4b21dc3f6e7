// How a chain of products is cut into tiles, and the order in which they are handed out.
#pragma once
#include "kernels/cuda/hopper/chain.cuh"

#include <algorithm>

// A step takes LAYERS times TILE_DEPTH inputs. With fewer, the smallest tiles would wait for the loops around them.
template <int ROWS_, int COLUMNS_, int LAYERS_ = 1> struct tile_shape {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, LAYERS = LAYERS_, SLABS = ROWS / MMA_ROWS;
    static constexpr int STEP_CYCLES = ROWS * COLUMNS * LAYERS / 32; // of the tensor cores
    struct layer {
        tile<ROWS> in;
        tile<COLUMNS> weight;
    };
    using step = layer[LAYERS];
};

// A shape for each epilogue. Results that are stored as floats take twice the room, and so get a narrower one.
// Where the CLUSTER blocks of a cluster have tiles one above the other, each reads half of their weights for both.
// Every tiling adds a row's terms in the same order, and so gives the same bits.
template <class Heads, class Hidden, class Floats, int CLUSTER_ = 2> struct tiling {
    template <class Epilogue>
    using shape = std::conditional_t<std::is_same_v<Epilogue, rotate_heads>, Heads,
                                     std::conditional_t<std::is_same_v<Epilogue, gate_hidden>, Hidden, Floats>>;

    // Calls body(shape), from as few places as there are shapes.
    template <class Body> static DEVICE void with_shape(epilogue_kind kind, Body body) {
        if (kind != epilogue_kind::heads && kind != epilogue_kind::hidden)
            body(Floats{});
        else if (std::is_same_v<Heads, Hidden> || kind == epilogue_kind::heads)
            body(Heads{});
        else
            body(Hidden{});
    }

    static constexpr int CLUSTER = CLUSTER_;
    static constexpr int COLUMNS = std::max({Heads::COLUMNS, Hidden::COLUMNS, Floats::COLUMNS});
    static constexpr int LARGEST_STEP =
        std::max({sizeof(typename Heads::step), sizeof(typename Hidden::step), sizeof(typename Floats::step)});
    template <class Epilogue> static constexpr int slab_bytes() {
        return MMA_ROWS * shape<Epilogue>::COLUMNS / STRIP * Epilogue::STRIP_BYTES;
    }
    static constexpr int SLAB_BYTES =
        std::max({slab_bytes<rotate_heads>(), slab_bytes<gate_hidden>(), slab_bytes<add_to_residual>()});
};

// A product counts the finished tiles of each slab of rows. Those in the first half of its columns count for this much,
// so that the next product can tell when the first half of its inputs is there.
constexpr int EARLY_TILE = 1 << 16;

// A product as the kernel takes it.
struct tiled_product {
    CUtensorMap in, weight, out; // `out` counts in halves, whatever it holds
    any_epilogue epilogue;
    const float *bias, *gain;
    int outputs, steps;
    int steps_to_notice; // are loaded before the next tile is asked for
    int strip_bytes;
    int slabs, columns; // of one tile
    int row_tiles, column_tiles;
    int band;                            // in tiles; even, unless it takes all the rows
    int count_to_start, count_to_finish; // of the product before: for the first half of the steps, and for the rest
    reuse weight_reuse;
};

struct tiled_chain {
    chain_counters *counters, *later_counters;
    int count, rows;
    tiled_product products[MAX_PRODUCTS];
};

struct job {
    int product; // negative when there are no more
    int row, column;
    bool shares_weights; // with the other block of the cluster
};

// A ticket is a tile for each block of a cluster. Tickets go product by product, so a tile comes after all that it
// waits for, and no order of blocks can deadlock. Within a product the tiles go down a band of rows and then across, so
// that those in flight share both operands.
template <int CLUSTER> DEVICE job job_of_ticket(const tiled_chain &chain, unsigned ticket) {
#pragma unroll 1
    for (int product = 0; product < chain.count; product++) {
        const tiled_product &of = chain.products[product];
        const unsigned tiles = of.row_tiles * of.column_tiles, band_tiles = of.band * of.column_tiles;
        if (ticket * CLUSTER < tiles) {
            const unsigned rank = blockIdx.x % CLUSTER, tile = ticket * CLUSTER + rank;
            const int rows = of.slabs * MMA_ROWS;
            if (tile == tiles) return {product, of.row_tiles * rows, 0, false}; // past the last row, to keep in step
            const int top = tile / band_tiles * of.band, height = min(of.band, of.row_tiles - top);
            const int below = tile % band_tiles % height, column = tile % band_tiles / height;
            return {product, (top + below) * rows, column * of.columns,
                    CLUSTER > 1 && below != (rank ? 0 : height - 1)};
        }
        ticket -= ceil_div(tiles, CLUSTER);
    }
    return {-1, 0, 0, false};
}
