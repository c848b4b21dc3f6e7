// Chooses a chain's tiling, describes its matrices, and launches it.
#include "kernels/cuda/hopper/chain.cuh"

#include "kernels/cuda/hopper/product.cuh"
#include "kernels/cuda/hopper/require.cuh"
#include "kernels/cuda/hopper/tensor_maps.cuh"
#include "kernels/cuda/hopper/tile_order.cuh"

namespace {

template <class Shape, int CLUSTER> tiled_product describe(const product &given, int rows, int strip_bytes) {
    const auto &[weight, bias, rounded_bias, outputs, inputs] = given.linear;
    const int stored_halves = strip_bytes / sizeof(half);
    const auto in_map = [&](int box_rows) {
        return matrix_map(given.in, padded_rows(rows), given.linear.inputs, box_rows);
    };
    const CUtensorMap one_subtile = in_map(MMA_ROWS);
    return {
        .in = {one_subtile, Shape::SUBTILES > 1 ? in_map(Shape::ROWS) : one_subtile},
        .weight = matrix_map(weight, outputs, inputs, Shape::COLUMNS / CLUSTER),
        .out = matrix_map(static_cast<half *>(given.out), rows, outputs / STRIP * stored_halves, MMA_ROWS,
                          std::min(stored_halves, TILE_DEPTH)),
        .epilogue = given.epilogue,
        .bias = bias,
        .gain = given.gain,
        .outputs = outputs,
        .steps = ceil_div(inputs, Shape::K_BLOCKS * TILE_DEPTH),
        .strip_bytes = strip_bytes,
        .least_subtiles = Shape::lowest::SUBTILES,
        .most_subtiles = Shape::SUBTILES,
        .columns = Shape::COLUMNS,
        .k_blocks = Shape::K_BLOCKS,
        .count_to_start = 0,
        .count_to_finish = 0,
        .fits_l2 = outputs * inputs * sizeof(half) < L2_WEIGHT_BYTES,
    };
}

void follow(tiled_product &of, const tiled_product &before) {
    const int first_half = ceil_div(before.outputs / 2, before.columns);
    of.count_to_finish = first_half * FIRST_HALF_TILE + before.column_tiles() - first_half;
    // After any other product comes a norm, which needs whole rows.
    of.count_to_start =
        before.epilogue.kind == epilogue_kind::hidden ? first_half * FIRST_HALF_TILE : of.count_to_finish;
}

template <class Tiling>
void launch_tiled(const queue &on, const std::vector<product> &products, tiled_chain &chain, int late_rows) {
    for (const product &given : products) {
        tiled_product &of = chain.products[chain.count];
        given.epilogue.visit([&]<class Epilogue>(const Epilogue &) {
            using shape = Tiling::template shape<Epilogue>;
            of = describe<shape, Tiling::CLUSTER>(given, chain.rows, Epilogue::STRIP_BYTES);
        });
        if (chain.count > 0) follow(of, chain.products[chain.count - 1]);
        chain.count++;
    }
    using block = product_block<Tiling>;
    static_assert(sizeof(block) <= MOST_SHARED_BYTES);
    const int blocks = on.multiprocessors / Tiling::CLUSTER * Tiling::CLUSTER;
    order_tiles(chain, blocks, Tiling::CLUSTER, late_rows);
    launch<product_kernel<Tiling>>(on, {blocks, block::THREADS, sizeof(block), Tiling::CLUSTER}, chain);
}

} // namespace

product_chain::product_chain(const queue &on) : on(on), counters(memory.reserve<chain_counters>(COUNTER_SETS)) {
    check(cudaMemsetAsync(counters, 0, COUNTER_SETS * sizeof *counters, on.stream));
}

void product_chain::begin(int batch_patches) {
    patches = batch_patches;
    overlap = {};
    products.clear();
}

void product_chain::add(void *out, const half *in, const device_linear<half> &linear, int next_rows,
                        any_epilogue epilogue, const float *gain) {
    if (products.size() == MAX_PRODUCTS || next_rows != rows) launch();
    rows = next_rows;
    products.push_back({out, in, linear, epilogue, gain});
}

void product_chain::launch() {
    if (products.empty()) return;
    require(overlap.late_rows == 0 || overlap.rows == rows, "a chain overlaps attention on other rows");
    tiled_chain chain = {};
    chain.counters = counters + counter_set;
    chain.later_counters = counters + (counter_set + 2) % COUNTER_SETS;
    chain.rows = rows;
    chain.attention_blocks = overlap.blocks;
    with_best_tiling(rows, patches, [&]<class Tiling>(std::type_identity<Tiling>) {
        launch_tiled<Tiling>(on, products, chain, overlap.late_rows);
    });
    counter_set = (counter_set + 1) % COUNTER_SETS;
    overlap = {};
    products.clear();
}
