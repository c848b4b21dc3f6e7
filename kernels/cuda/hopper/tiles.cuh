// How a chain of products is cut into tiles, and which tile a ticket stands for.
#pragma once
#include "kernels/cuda/hopper/chain.cuh"

#include <algorithm>

// A step takes K_BLOCKS times TILE_DEPTH inputs.
template <int ROWS_, int COLUMNS_, int K_BLOCKS_> struct tile_shape {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, K_BLOCKS = K_BLOCKS_, SUBTILES = ROWS / MMA_ROWS;
    static_assert((ROWS == MMA_ROWS || ROWS == 2 * MMA_ROWS) && COLUMNS % STRIP == 0);
    struct k_block {
        tile<ROWS> in;
        tile<COLUMNS> weight;
    };
    using step = k_block[K_BLOCKS];
    using lowest = tile_shape;
};

template <class Tall> struct either_height : Tall {
    using lowest = tile_shape<MMA_ROWS, Tall::COLUMNS, Tall::K_BLOCKS>; // where the order of tiles asks for one subtile
};

template <class Shape> DEVICE int subtiles_of(int asked) {
    return Shape::lowest::SUBTILES < Shape::SUBTILES ? asked : Shape::SUBTILES;
}

// Calls body(shape).
template <class Shape, class Body> DEVICE void with_height(int asked, Body body) {
    if (subtiles_of<Shape>(asked) < Shape::SUBTILES)
        body(typename Shape::lowest{});
    else
        body(Shape{});
}

// A shape for each epilogue. Results that are stored as floats take twice the room, and so get a narrower one.
// Where the CLUSTER blocks of a cluster have tiles one above the other, each reads half of their weights for both.
// Every tiling adds a row's terms in the same order, and so gives the same bits.
template <class Heads, class Hidden, class Floats, int CLUSTER_> struct tiling {
    template <class Epilogue>
    using shape = std::conditional_t<std::is_same_v<Epilogue, rotate_heads>, Heads,
                                     std::conditional_t<std::is_same_v<Epilogue, gate_hidden>, Hidden, Floats>>;

    // Calls body(shape), from as few places as there are shapes.
    template <class Body> static DEVICE void with_shape(epilogue_kind kind, int subtiles, Body body) {
        if (kind != epilogue_kind::heads && kind != epilogue_kind::hidden)
            with_height<Floats>(subtiles, body);
        else if (std::is_same_v<Heads, Hidden> || kind == epilogue_kind::heads)
            with_height<Heads>(subtiles, body);
        else
            with_height<Hidden>(subtiles, body);
    }

    static constexpr int CLUSTER = CLUSTER_;
    static_assert(CLUSTER == 1 || CLUSTER == 2);
    static constexpr int COLUMNS = std::max({Heads::COLUMNS, Hidden::COLUMNS, Floats::COLUMNS});
    static constexpr int K_BLOCKS = std::max({Heads::K_BLOCKS, Hidden::K_BLOCKS, Floats::K_BLOCKS});
    static constexpr int SMALLEST_STEP =
        std::min({sizeof(typename Heads::lowest::step), sizeof(typename Hidden::lowest::step),
                  sizeof(typename Floats::lowest::step)});
    template <class Epilogue> static constexpr int subtile_bytes() {
        return MMA_ROWS * shape<Epilogue>::COLUMNS / STRIP * Epilogue::STRIP_BYTES;
    }
    static constexpr int SUBTILE_BYTES =
        std::max({subtile_bytes<rotate_heads>(), subtile_bytes<gate_hidden>(), subtile_bytes<add_to_residual>()});
};

// A product counts the finished tiles of each subtile of rows. Those in the first half of its columns count for this
// much, so that the next product can tell when the first half of its inputs is there.
constexpr int FIRST_HALF_TILE = 1 << 16;
static_assert(2 * MERGER_HIDDEN / STRIP < FIRST_HALF_TILE, "the second half must not count as a tile of the first");

// A product as the kernel takes it.
struct tiled_product {
    CUtensorMap in[2], weight, out; // `in` for one subtile and for two; `out` counts in halves, whatever it holds
    any_epilogue epilogue;
    const float *bias, *gain;
    int outputs, steps;
    int strip_bytes;
    int least_subtiles, most_subtiles;   // of one tile
    int columns, k_blocks;               // of one tile
    int count_to_start, count_to_finish; // of the product before: for the first half of the steps, and for the rest
    bool fits_l2;                        // of the weights

    int column_tiles() const { return ceil_div(outputs, columns); }
};

// Tiles of one product and one height, which are handed out one after another. They go down a band of rows and then
// across, so that those in flight share both operands.
struct tile_run {
    int first_row, row_tiles;
    unsigned first_tile, end_tile;
    short band; // in tiles; even, unless it takes all the rows
    short column_tiles, columns;
    char product, subtiles;
    bool keeps_weights; // in L2, for a later run or band
};

struct tiled_chain {
    static constexpr int MAX_RUNS = 10;
    chain_counters *counters, *later_counters;
    int count, rows;
    // So many tickets need only attention's early rows, which are there once all its blocks have said so.
    int early_tickets, attention_blocks;
    int run_count;
    tile_run runs[MAX_RUNS];
    tiled_product products[MAX_PRODUCTS];
};

// Read in one load. With several, ptxas gives up on uniform registers and the threads that move data spill.
struct alignas(16) job {
    int product; // negative when there are no more
    int row, column;
    short subtiles;
    bool shares_weights; // with the other block of the cluster
    bool keeps_weights;
};

// A ticket is a tile for each block of a cluster. A tile comes after all that it waits for, and only a running block
// draws one. So nothing can deadlock, however few multiprocessors other streams leave free.
template <int CLUSTER> __host__ DEVICE job job_of_ticket(const tiled_chain &chain, unsigned ticket, unsigned rank) {
#ifdef __CUDA_ARCH__
#pragma unroll 1
#endif
    for (int i = 0; i < chain.run_count; i++) {
        const tile_run &run = chain.runs[i];
        const unsigned tiles = run.end_tile - run.first_tile, band_tiles = run.band * run.column_tiles;
        if (ticket * CLUSTER < tiles) {
            const unsigned tile = run.first_tile + ticket * CLUSTER + rank;
            if (tile == run.end_tile) // past the last row, to keep in step
                return {run.product, ceil_div(chain.rows, MMA_ROWS) * MMA_ROWS, 0, run.subtiles, false, false};
            const int top = tile / band_tiles * run.band, height = min(run.band, run.row_tiles - top);
            const int below = tile % band_tiles % height, column = tile % band_tiles / height;
            const int row = run.first_row + (top + below) * run.subtiles * MMA_ROWS;
            const bool shares_weights = CLUSTER > 1 && below != (rank ? 0 : height - 1);
            return {run.product, row, column * run.columns, run.subtiles, shares_weights, run.keeps_weights};
        }
        ticket -= ceil_div(tiles, CLUSTER);
    }
    return {-1, 0, 0, 0, false, false};
}
