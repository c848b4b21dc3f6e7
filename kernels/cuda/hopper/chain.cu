// Chooses a chain's tiling, describes its matrices, and launches it.
#include "kernels/cuda/hopper/chain.cuh"

#include "kernels/cuda/hopper/product.cuh"
#include "kernels/cuda/hopper/tensor_maps.cuh"

namespace {

// So few rows can all meet a weight at once. It is then read once, and they are better kept in L2 than it is.
constexpr int FEW_ROWS = 2560;

int band_of(const product &given, int rows, int row_tiles) {
    const bool stays_in_l2 = given.linear.bytes() < 24 << 20;
    // Column by column, the hidden values come in the order in which the next product wants them.
    if (rows <= FEW_ROWS && (given.epilogue.kind == epilogue_kind::hidden || !stays_in_l2)) return row_tiles;
    // Weights that stay in L2 are best met by few rows at a time. Larger ones are read once for each band.
    return stays_in_l2 ? 2 : 8;
}

template <class Shape, int CLUSTER> tiled_product cut_into_tiles(const product &given, int rows, int strip_bytes) {
    const auto &[weight, bias, outputs, inputs] = given.linear;
    const int stored_halves = strip_bytes / sizeof(half), steps = ceil_div(inputs, Shape::LAYERS * TILE_DEPTH);
    const int row_tiles = ceil_div(rows, Shape::ROWS);
    // The next tile is asked for about 2500 cycles before the last load, which hides the asking.
    // Any earlier, and a busy block would take tiles that an idle one could start.
    const int notice = std::min(8 / Shape::LAYERS, ceil_div(2500, Shape::STEP_CYCLES));
    return {
        .in = matrix_map(given.in, rows, inputs, Shape::ROWS),
        .weight = matrix_map(weight, outputs, inputs, Shape::COLUMNS / CLUSTER),
        .out = matrix_map(static_cast<half *>(given.out), rows, outputs / STRIP * stored_halves, MMA_ROWS,
                          std::min(stored_halves, TILE_DEPTH)),
        .epilogue = given.epilogue,
        .bias = bias,
        .gain = given.gain,
        .outputs = outputs,
        .steps = steps,
        .steps_to_notice = steps + 1 - notice,
        .strip_bytes = strip_bytes,
        .slabs = Shape::SLABS,
        .columns = Shape::COLUMNS,
        .row_tiles = row_tiles,
        .column_tiles = ceil_div(outputs, Shape::COLUMNS),
        .band = band_of(given, rows, row_tiles),
        .count_to_start = 0,
        .count_to_finish = 0,
        .weight_reuse = rows <= FEW_ROWS ? reuse::none : reuse::likely,
    };
}

void follow(tiled_product &of, const tiled_product &before) {
    const int early_tiles = ceil_div(before.outputs / 2, before.columns);
    of.count_to_finish = early_tiles * EARLY_TILE + before.column_tiles - early_tiles;
    // After any other product comes a norm, which needs whole rows.
    of.count_to_start = before.epilogue.kind == epilogue_kind::hidden ? early_tiles * EARLY_TILE : of.count_to_finish;
}

template <class Tiling> void launch_tiled(const queue &on, const std::vector<product> &products, tiled_chain &chain) {
    for (const product &given : products) {
        tiled_product &of = chain.products[chain.count];
        given.epilogue.visit([&]<class Epilogue>(const Epilogue &) {
            using shape = Tiling::template shape<Epilogue>;
            of = cut_into_tiles<shape, Tiling::CLUSTER>(given, chain.rows, Epilogue::STRIP_BYTES);
        });
        if (chain.count > 0) follow(of, chain.products[chain.count - 1]);
        chain.count++;
    }
    using block = product_block<Tiling>;
    static_assert(sizeof(block) <= 227 * 1024);
    const int blocks = on.multiprocessors / Tiling::CLUSTER * Tiling::CLUSTER;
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
    if (patches <= 256) return launch_tiled<tiling<low, low, deep>>;
    if (patches <= 384) return launch_tiled<tiling<wide, wide, deep>>;
    if (patches <= 512) return launch_tiled<tiling<wide, square, deep>>;
    if (patches <= 1024) return launch_tiled<tiling<wide, square, low>>;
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
    tiled_chain chain = {counters + launches % 3, counters + (launches + 2) % 3, 0, rows, {}};
    choose_tiling(rows, patches)(on, products, chain);
    launches = (launches + 1) % 3;
    products.clear();
}
