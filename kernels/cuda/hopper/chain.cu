// Chooses a chain's tiling, describes its matrices, and launches it.
#include "kernels/cuda/hopper/chain.cuh"

#include "kernels/cuda/hopper/product.cuh"
#include "kernels/cuda/hopper/tensor_maps.cuh"

namespace {

// Larger tiles move less data for each sum, and so draw less power; smaller ones fill the card sooner. A pair of
// blocks shares its weights unless the rows would not fill both.
template <int ROWS, int COLUMNS> using single = tile_shape<ROWS, COLUMNS, 1>;
template <int ROWS, int COLUMNS> using paired = tile_shape<ROWS, COLUMNS, 2>;
using tiny = tiling<single<64, 64>, single<64, 64>>;
using small = tiling<paired<64, 128>, paired<64, 64>>;
using medium = tiling<paired<128, 128>, paired<64, 128>>;
using large = tiling<paired<128, 192>, paired<128, 128>>;

template <class Shape> tiled_product cut_into_tiles(const product &given, int rows, int strip_bytes) {
    const auto &[weight, bias, outputs, inputs] = given.linear;
    const int stored_halves = strip_bytes / sizeof(half);
    return {
        .in = matrix_map(given.in, rows, inputs, Shape::ROWS),
        .weight = matrix_map(weight, outputs, inputs, Shape::COLUMNS / Shape::CLUSTER),
        .out = matrix_map(static_cast<half *>(given.out), rows, outputs / STRIP * stored_halves, MMA_ROWS,
                          std::min(stored_halves, TILE_DEPTH)),
        .epilogue = given.epilogue,
        .bias = bias,
        .gain = given.gain,
        .outputs = outputs,
        .steps = ceil_div(inputs, TILE_DEPTH),
        .strip_bytes = strip_bytes,
        .narrow = is_narrow(strip_bytes),
        .slabs = Shape::SLABS,
        .columns = Shape::COLUMNS,
        .row_tiles = ceil_div(rows, Shape::ROWS * Shape::CLUSTER),
        .column_tiles = ceil_div(outputs, Shape::COLUMNS),
        // Weights that stay in L2 are best met by few rows at a time. Larger ones are read once for each band.
        .band = size_t(outputs) * inputs * sizeof(half) < 24 << 20 ? 1 : 4,
        // Few rows all meet a weight at once, and are then better kept in L2 than it is.
        .weight_reuse = rows <= 256 ? reuse::none : reuse::likely,
    };
}

template <class Tiling> void launch_tiled(const queue &on, const std::vector<product> &products, tiled_chain &chain) {
    for (const product &given : products)
        given.epilogue.visit([&]<class Epilogue>(const Epilogue &) {
            using shape =
                std::conditional_t<is_narrow(Epilogue::STRIP_BYTES), typename Tiling::narrow, typename Tiling::wide>;
            chain.products[chain.count++] = cut_into_tiles<shape>(given, chain.rows, Epilogue::STRIP_BYTES);
        });
    using block = product_block<Tiling>;
    static_assert(sizeof(block) <= 227 * 1024);
    const int blocks = on.multiprocessors / Tiling::CLUSTER * Tiling::CLUSTER;
    launch<product_kernel<Tiling>>(on, {blocks, block::THREADS, sizeof(block), Tiling::CLUSTER}, chain);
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
    tiled_chain chain = {{}, 0, rows, counters + launches % 3, counters + (launches + 2) % 3};
    if (rows <= MMA_ROWS)
        launch_tiled<tiny>(on, products, chain);
    else if (patches <= 640)
        launch_tiled<small>(on, products, chain);
    else if (patches <= 1536)
        launch_tiled<medium>(on, products, chain);
    else
        launch_tiled<large>(on, products, chain);
    launches = (launches + 1) % 3;
    products.clear();
}
