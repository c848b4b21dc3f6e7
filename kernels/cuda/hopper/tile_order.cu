// Puts a chain's tiles in the order in which they are handed out.
//
// Taken product by product, tiles go in rounds, and one tile too many for a round leaves the card nearly idle for the
// next. So a block's rows are split in two. The lead goes ahead in tall tiles, which are frugal but slow, and the tail
// follows in low ones, which end soon. Each fills the other's gaps.
#include "kernels/cuda/hopper/tile_order.cuh"

#include <cassert>

namespace {

// So few rows can all meet a weight at once. It is then read once, and they are better kept in L2 than it is.
constexpr int FEW_ROWS = 2560;

// Fewer rows spend their time waiting for one product after another, and have no second round to avoid.
constexpr int LEAST_SPLIT_ROWS = 513;

enum block_product { PROJECTION, GATE_UP, DOWN, QKV };
enum height { LOW = 1, TALL };

struct planner {
    tiled_chain &chain;
    const int blocks, cluster;
    const int slabs = ceil_div(chain.rows, MMA_ROWS);
    const bool few_rows = chain.rows <= FEW_ROWS;
    int tickets = 0;

    int band_of(const tiled_product &of, int row_tiles) const {
        // Column by column, the hidden values come in the order in which the next product wants them.
        if (few_rows && (of.epilogue.kind == epilogue_kind::hidden || !of.fits_l2)) return row_tiles;
        // Weights that stay in L2 are best met by few rows at a time. Larger ones are read once for each band.
        return of.fits_l2 ? 2 : 8;
    }

    // The tiles for the slabs from `first` to `end`.
    tile_run cut(int product, int first, int end, height wanted) const {
        const tiled_product &of = chain.products[product];
        const int tile_slabs = std::clamp<int>(wanted, of.least_slabs, of.most_slabs);
        const int row_tiles = ceil_div(end - first, tile_slabs), column_tiles = of.column_tiles();
        return {
            .first_row = first * MMA_ROWS,
            .row_tiles = row_tiles,
            .first_tile = 0,
            .end_tile = unsigned(row_tiles * column_tiles),
            .band = short(band_of(of, row_tiles)),
            .column_tiles = short(column_tiles),
            .columns = short(of.columns),
            .product = char(product),
            .slabs = char(tile_slabs),
            .keeps_weights = !few_rows || end < slabs,
        };
    }

    void add(const tile_run &run) {
        if (run.first_tile == run.end_tile) return;
        assert(chain.run_count < chain.MAX_RUNS);
        chain.runs[chain.run_count++] = run;
        tickets += ceil_div(run.end_tile - run.first_tile, cluster);
    }

    // Adds about so many of a run's tiles, and leaves it the rest.
    void add_some(tile_run &run, unsigned tiles) {
        tile_run first = run;
        first.end_tile = run.first_tile = std::min(tiles / cluster * cluster, run.end_tile);
        add(first);
    }

    void product_by_product() {
        for (int product = 0; product < chain.count; product++) add(cut(product, 0, slabs, TALL));
    }

    // In slabs, and even, so that tall tiles fit. With none, the rows are not split.
    int choose_lead(int late_rows) const {
        if (chain.count <= DOWN || chain.rows < LEAST_SPLIT_ROWS) return 0;
        const tiled_product &down = chain.products[DOWN];
        const int round = blocks / down.column_tiles(); // the row tiles that fill the card
        const bool fills_one_round = down.most_slabs == LOW && slabs > round - 2 && slabs <= round;
        if (!late_rows && (fills_one_round || !few_rows)) return 0;
        // The tail is long enough to cover the lead's slow tiles, unless that would start another round.
        const int tail = down.most_slabs == LOW ? 5 : std::clamp(2 * round + 1 - slabs, 5, 9);
        return std::min(slabs - tail + 1, (chain.rows - late_rows) / MMA_ROWS) / 2 * 2;
    }

    void lead_and_tail(int lead, bool attention_is_late) {
        // The first tiles decide how soon the next product can begin.
        const height projection = few_rows ? LOW : TALL;
        tile_run lead_hidden = cut(GATE_UP, 0, lead, TALL), tail_hidden = cut(GATE_UP, lead, slabs, TALL);

        add(cut(PROJECTION, 0, lead, projection));
        if (attention_is_late) add_some(lead_hidden, lead_hidden.end_tile / 2), chain.early_tickets = tickets;
        add(cut(PROJECTION, lead, slabs, projection));
        add(lead_hidden);
        add_some(tail_hidden, blocks * 96 / tail_hidden.columns); // some 4 us, in which the lead's last are stored
        add(cut(DOWN, 0, lead, TALL));
        add(tail_hidden);
        add(cut(DOWN, lead, slabs, LOW));
        if (chain.count > QKV) add(cut(QKV, 0, lead, TALL)), add(cut(QKV, lead, slabs, LOW));
    }
};

} // namespace

void order_tiles(tiled_chain &chain, int blocks, int cluster, int late_rows) {
    planner plan = {chain, blocks, cluster};
    const int lead = plan.choose_lead(late_rows);
    lead ? plan.lead_and_tail(lead, late_rows > 0) : plan.product_by_product();
}
