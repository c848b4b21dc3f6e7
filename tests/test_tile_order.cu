// The order in which Hopper's tiles are handed out. It needs no GPU, and on one a fault here would be a hang.
#include "kernels/cuda/hopper/tile_order.cuh"
#include "tests/check.h"

#include <array>

namespace {

constexpr int CLUSTER = 2;

struct heights {
    int least, most;
};
constexpr heights LOW = {1, 1}, EITHER = {1, 2}, TALL = {2, 2};

tiled_chain block_chain(int count, int rows, heights of_others) {
    const int outputs[] = {WIDTH, 2 * HIDDEN, WIDTH, QKV_WIDTH}, columns[] = {128, 192, 128, 192};
    const epilogue_kind kinds[] = {epilogue_kind::residual, epilogue_kind::hidden, epilogue_kind::residual,
                                   epilogue_kind::heads};
    tiled_chain chain = {};
    chain.count = count;
    chain.rows = rows;
    for (int i = 0; i < count; i++) {
        tiled_product &of = chain.products[i];
        const heights subtiles = kinds[i] == epilogue_kind::hidden ? TALL : of_others;
        of.epilogue.kind = kinds[i];
        of.outputs = outputs[i];
        of.columns = columns[i];
        of.fits_l2 = true;
        of.least_subtiles = subtiles.least;
        of.most_subtiles = subtiles.most;
    }
    return chain;
}

void check_order(tiled_chain chain, int blocks, int late_rows) {
    order_tiles(chain, blocks, CLUSTER, late_rows);
    const int subtiles = ceil_div(chain.rows, MMA_ROWS);
    std::vector<std::array<uint64_t, MAX_PRODUCTS>> done(subtiles); // a bit for each tile of a subtile
    const auto is_whole = [&](int subtile, int product) {
        const tiled_product &of = chain.products[product];
        return done[subtile][product] == (uint64_t(1) << ceil_div(of.outputs, of.columns)) - 1;
    };

    for (int ticket = 0; job_of_ticket<CLUSTER>(chain, ticket, 0).product >= 0; ticket++) {
        const job pair[] = {job_of_ticket<CLUSTER>(chain, ticket, 0), job_of_ticket<CLUSTER>(chain, ticket, 1)};
        CHECK(pair[0].product == pair[1].product && pair[0].subtiles == pair[1].subtiles, "a pair's stages differ");
        CHECK(pair[0].shares_weights == pair[1].shares_weights, "only one of a pair shares its weights");
        CHECK(!pair[0].shares_weights || pair[0].column == pair[1].column, "a pair shares other columns");
        for (const job &own : pair) {
            const tiled_product &of = chain.products[own.product];
            CHECK(own.subtiles >= of.least_subtiles && own.subtiles <= of.most_subtiles,
                  "there is no tile of that height");
            for (int subtile = own.row / MMA_ROWS; subtile < std::min(own.row / MMA_ROWS + own.subtiles, subtiles);
                 subtile++) {
                const uint64_t tile = uint64_t(1) << own.column / of.columns;
                CHECK(!(done[subtile][own.product] & tile), "a tile comes twice, of %d rows", chain.rows);
                CHECK(own.product == 0 || is_whole(subtile, own.product - 1), "a tile is early, of %d rows",
                      chain.rows);
                done[subtile][own.product] |= tile;
                // Attention still writes the late rows, and reads all of qkv.
                const bool is_free =
                    (subtile + 1) * MMA_ROWS <= chain.rows - late_rows && of.epilogue.kind != epilogue_kind::heads;
                CHECK(ticket >= chain.early_tickets || is_free, "a tile overtakes attention, of %d rows", chain.rows);
            }
        }
    }
    for (int subtile = 0; subtile < subtiles; subtile++)
        for (int product = 0; product < chain.count; product++)
            CHECK(is_whole(subtile, product), "a tile is missing, of %d rows", chain.rows);
    if (late_rows && chain.rows > 2048) CHECK(chain.early_tickets > 0, "nothing runs beside the late rows");
}

} // namespace

TEST(every_tile_comes_once_and_after_its_inputs) {
    for (int rows = 4; rows < 6000; rows += 60)
        for (const heights of_others : {LOW, EITHER, TALL})
            for (const int count : {3, 4})
                for (const int blocks : {114, 132})
                    for (const int late_rows : {0, 4, rows / 8 * 4})
                        check_order(block_chain(count, rows, of_others), blocks, late_rows);
}

TEST(only_a_blocks_chain_overlaps_attention) {
    const auto early_tickets = [](epilogue_kind second) {
        tiled_chain chain = block_chain(4, 3000, EITHER);
        chain.products[1].epilogue.kind = second;
        order_tiles(chain, 132, CLUSTER, 200);
        return chain.early_tickets;
    };
    CHECK(early_tickets(epilogue_kind::hidden) > 0, "a block's chain waits for the late rows");
    CHECK(early_tickets(epilogue_kind::heads) == 0, "qkv is written while attention reads it");
}
