// Puts a chain's tiles in the order in which they are handed out.
//
// Taken product by product, tiles go in rounds, and one tile too many for a round leaves the card nearly idle for the
// next. So a block's rows are split in two. The lead goes ahead in tall tiles, which are frugal but slow, and the tail
// follows in low ones, which end soon. Each fills the other's gaps.
#include "kernels/cuda/hopper/tile_order.cuh"

#include "kernels/cuda/hopper/require.cuh"

namespace {

enum block_product { PROJECTION, GATE_UP, DOWN, QKV };
enum height { LOW = 1, TALL };

// Only a block's chain, from the projection to the down product or the next qkv, has an order of its own.
enum class chain_kind { block, other };

chain_kind kind_of(const tiled_chain &chain) {
    using enum epilogue_kind;
    constexpr epilogue_kind OF_BLOCK[MAX_PRODUCTS] = {residual, hidden, residual, heads};
    for (int product = 0; product < chain.count; product++)
        if (chain.products[product].epilogue.kind != OF_BLOCK[product]) return chain_kind::other;
    return chain.count > DOWN ? chain_kind::block : chain_kind::other;
}

struct planner {
    tiled_chain &chain;
    const int blocks, cluster;
    const chain_kind kind = kind_of(chain);
    const int subtiles = ceil_div(chain.rows, MMA_ROWS);
    const bool few_rows = chain.rows <= FEW_ROWS;
    int tickets = 0;

    int band_of(const tiled_product &of, int row_tiles) const {
        // Column by column, the hidden values come in the order in which the next product wants them.
        if (few_rows && (of.epilogue.kind == epilogue_kind::hidden || !of.fits_l2)) return row_tiles;
        return of.fits_l2 ? BAND_FOR_CACHED_WEIGHTS : BAND_FOR_LARGE_WEIGHTS;
    }

    // The tiles for the subtiles from `first` to `end`.
    tile_run cut(int product, int first, int end, height wanted) const {
        const tiled_product &of = chain.products[product];
        const int tile_subtiles = std::clamp<int>(wanted, of.least_subtiles, of.most_subtiles);
        const int row_tiles = ceil_div(end - first, tile_subtiles), column_tiles = of.column_tiles();
        return {
            .first_row = first * MMA_ROWS,
            .row_tiles = row_tiles,
            .first_tile = 0,
            .end_tile = unsigned(row_tiles * column_tiles),
            .band = short(band_of(of, row_tiles)),
            .column_tiles = short(column_tiles),
            .columns = short(of.columns),
            .product = char(product),
            .subtiles = char(tile_subtiles),
            .keeps_weights = !few_rows || end < subtiles,
        };
    }

    void add(const tile_run &run) {
        if (run.first_tile == run.end_tile) return;
        require(chain.run_count < chain.MAX_RUNS, "a chain has too many runs of tiles");
        chain.runs[chain.run_count++] = run;
        tickets += ceil_div(run.end_tile - run.first_tile, cluster);
    }

    // Adds about so many of a run's tiles, and leaves it the rest.
    void add_some(tile_run &run, unsigned tiles) {
        tile_run first = run;
        first.end_tile = std::min(tiles / cluster * cluster, run.end_tile);
        run.first_tile = first.end_tile;
        add(first);
    }

    void product_by_product() {
        for (int product = 0; product < chain.count; product++) add(cut(product, 0, subtiles, TALL));
    }

    // In subtiles, and even, so that tall tiles fit. With none, the rows are not split.
    int choose_lead(int late_rows) const {
        if (kind != chain_kind::block || chain.rows < LEAST_SPLIT_ROWS) return 0;
        const tiled_product &down = chain.products[DOWN];
        const int round = blocks / down.column_tiles(); // the row tiles that fill the card
        const bool fills_one_round = down.most_subtiles == LOW && subtiles > round - 2 && subtiles <= round;
        if (!late_rows && (fills_one_round || !few_rows)) return 0;
        const int tail = down.most_subtiles == LOW ? SHORTEST_TAIL
                                                   : std::clamp(2 * round + 1 - subtiles, SHORTEST_TAIL, LONGEST_TAIL);
        return std::min(subtiles - tail + 1, (chain.rows - late_rows) / MMA_ROWS) / 2 * 2;
    }

    void lead_and_tail(int lead, bool attention_is_late) {
        // The first tiles decide how soon the next product can begin.
        const height projection = few_rows ? LOW : TALL;
        tile_run lead_hidden = cut(GATE_UP, 0, lead, TALL), tail_hidden = cut(GATE_UP, lead, subtiles, TALL);

        add(cut(PROJECTION, 0, lead, projection));
        if (attention_is_late) {
            add_some(lead_hidden, lead_hidden.end_tile / 2);
            chain.early_tickets = tickets;
        }
        add(cut(PROJECTION, lead, subtiles, projection));
        add(lead_hidden);
        add_some(tail_hidden, blocks * COLUMNS_WHILE_LEAD_IS_STORED / tail_hidden.columns);
        add(cut(DOWN, 0, lead, TALL));
        add(tail_hidden);
        add(cut(DOWN, lead, subtiles, LOW));
        if (chain.count > QKV) {
            add(cut(QKV, 0, lead, TALL));
            add(cut(QKV, lead, subtiles, LOW));
        }
    }
};

} // namespace

void order_tiles(tiled_chain &chain, int blocks, int cluster, int late_rows) {
    planner plan = {chain, blocks, cluster};
    const int lead = plan.choose_lead(late_rows);
    if (lead > 0)
        plan.lead_and_tail(lead, late_rows > 0);
    else
        plan.product_by_product();
}
