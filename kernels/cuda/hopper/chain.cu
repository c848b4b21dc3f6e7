// Chooses a chain's tiling, describes its matrices, and launches it.
#include "kernels/cuda/hopper/chain.cuh"

#include "kernels/cuda/hopper/product.cuh"
#include "kernels/cuda/hopper/tensor_maps.cuh"
#include "kernels/cuda/hopper/tile_order.cuh"

namespace {

template <class Shape, int CLUSTER> tiled_product describe(const product &given, int rows, int strip_bytes) {
    const auto &[weight, bias, rounded_bias, outputs, inputs] = given.linear;
    const int stored_halves = strip_bytes / sizeof(half);
    const auto in_map = [&](int box_rows) {
        return matrix_map(given.in, padded_rows(rows), given.linear.inputs, box_rows);
    };
    const CUtensorMap one_slab = in_map(MMA_ROWS);
    return {
        .in = {one_slab, Shape::SLABS > 1 ? in_map(Shape::ROWS) : one_slab},
        .weight = matrix_map(weight, outputs, inputs, Shape::COLUMNS / CLUSTER),
        .out = matrix_map(static_cast<half *>(given.out), rows, outputs / STRIP * stored_halves, MMA_ROWS,
                          std::min(stored_halves, TILE_DEPTH)),
        .epilogue = given.epilogue,
        .bias = bias,
        .gain = given.gain,
        .outputs = outputs,
        .steps = ceil_div(inputs, Shape::LAYERS * TILE_DEPTH),
        .strip_bytes = strip_bytes,
        .least_slabs = Shape::lowest::SLABS,
        .most_slabs = Shape::SLABS,
        .columns = Shape::COLUMNS,
        .layers = Shape::LAYERS,
        .count_to_start = 0,
        .count_to_finish = 0,
        .fits_l2 = outputs * inputs * sizeof(half) < 24 << 20,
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
    static_assert(sizeof(block) <= 227 * 1024);
    const int blocks = on.multiprocessors / Tiling::CLUSTER * Tiling::CLUSTER;
    order_tiles(chain, blocks, Tiling::CLUSTER, late_rows);
    launch<product_kernel<Tiling>>(on, {blocks, block::THREADS, sizeof(block), Tiling::CLUSTER}, chain);
}

// Larger tiles move less data for each sum, and so draw less power; smaller ones fill the card sooner. The limits are
// where a product's tiles would begin another round of the multiprocessors.
// Each tiling is a kernel of its own: one kernel for all would fall out of the instruction cache between launches.
auto choose_tiling(int rows, int patches) {
    using least = tile_shape<64, 64>;
    using deep = tile_shape<64, 64, 2>;
    using low = tile_shape<64, 128>;
    using wide = tile_shape<64, 192>;
    using square = tile_shape<128, 128>;
    using large = tile_shape<128, 192>;
    if (rows <= MMA_ROWS) return launch_tiled<tiling<least, least, least, 1>>;
    if (patches <= 320) return launch_tiled<tiling<low, low, deep>>;
    if (patches <= 384) return launch_tiled<tiling<wide, wide, deep>>;
    if (patches <= 512) return launch_tiled<tiling<wide, square, deep>>;
    if (patches <= 576) return launch_tiled<tiling<low, square, deep>>;
    if (patches <= 1024) return launch_tiled<tiling<wide, square, low>>;
    // The code for a second height costs about 1%, which is more than it saves on many rows.
    if (patches <= 3072) return launch_tiled<tiling<either_height<large>, large, either_height<square>>>;
    return launch_tiled<tiling<large, large, square>>;
}

} // namespace

product_chain::product_chain(const queue &on) : on(on), counters(memory.reserve<chain_counters>(3)) {
    check(cudaMemsetAsync(counters, 0, 3 * sizeof *counters, on.stream));
}

void product_chain::add(void *out, const half *in, const device_linear<half> &linear, int next_rows,
                        any_epilogue epilogue, const float *gain) {
    if (products.size() == MAX_PRODUCTS || next_rows != rows) launch();
    rows = next_rows;
    products.push_back({out, in, linear, epilogue, gain});
}

void product_chain::launch() {
    if (products.empty()) return;
    tiled_chain chain = {};
    chain.counters = counters + launches, chain.later_counters = counters + (launches + 2) % 3;
    chain.rows = rows, chain.attention_blocks = on.multiprocessors;
    choose_tiling(rows, patches)(on, products, chain, late_rows);
    launches = (launches + 1) % 3, late_rows = 0;
    products.clear();
}
