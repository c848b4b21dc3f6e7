// The GPU's products against the formula on the model's own tensors, so that the weights' layout is checked too.
#include "kernels/cuda/cublas_products.cuh"
#include "kernels/cuda/fold.cuh"
#include "kernels/cuda/hopper/chain.cuh"
#include "kernels/cuda/probe.cuh"
#include "tests/gpu.cuh"

namespace {

// Ragged, and one for each of Hopper's tilings and orders of tiles.
constexpr int ROW_COUNTS[] = {4, 68, 324, 452, 516, 708, 1020, 1092, 1604, 2628, 3140};

// The operand is rounded, and the result.
constexpr double HALF_BOUND = 2 * ROUNDING<half>;
// Tensor cores cut each of up to 640 partial sums short.
constexpr double SUM_BOUND = 640 * ROUNDING<float>;

floats widen(const tensor &from, int row = 0) {
    floats values(from.columns);
    values_widen(values.data(),
                 static_cast<const char *>(from.data) + values_bytes(from.type, size_t(row) * from.columns), from.type,
                 from.columns);
    return values;
}

floats plain_product(const floats &in, const affine &linear, floats sums = {}) {
    const floats bias = linear.bias.data ? widen(linear.bias) : floats(linear.weight.rows);
    sums.resize(bias.size());
    for (size_t output = 0; output < sums.size(); output++) {
        const floats weight = widen(linear.weight, int(output));
        double sum = sums[output] + double(bias[output]);
        for (size_t i = 0; i < in.size(); i++) sum += double(in[i]) * weight[i];
        sums[output] = float(sum);
    }
    return sums;
}

floats plain_hidden(const floats &in, const affine &gate, const affine &up) {
    floats hidden = plain_product(in, gate), ups = plain_product(in, up);
    for (size_t i = 0; i < hidden.size(); i++) hidden[i] = plain_swiglu(hidden[i], ups[i]);
    return hidden;
}

floats plain_qkv(const floats &x, const model &source, const row_place &place) {
    const block_weights &block = source.blocks[0];
    const floats normed = plain_rms_norm(x, widen(block.attention_norm).data(), source.block_epsilon);
    const floats sums = plain_product(normed, block.qkv);
    floats gains[] = {widen(block.q_norm), widen(block.k_norm)}, qkv;
    for (float &gain : gains[PART_Q]) gain *= float(M_LOG2E / 8);
    for (int i = 0; i < 3 * HEADS; i++) {
        const float *head = &sums[i % 3 * WIDTH + i / 3 * HEAD_WIDTH];
        const floats made = i % 3 == PART_V ? floats(head, head + HEAD_WIDTH)
                                            : plain_head(head, gains[i % 3].data(), source.rms_epsilon, place);
        qkv.insert(qkv.end(), made.begin(), made.end());
    }
    return qkv;
}

#define CHECK_ROWS(out, width, expected, bound)                                                                        \
    for (int r = rows - 1; r >= 0; r -= 1 + rows / 5) {                                                                \
        const double error = error_of((out).row(r, width), expected);                                                  \
        CHECK(error <= (bound), #out ", row %d of %d: error %g", r, rows, error);                                      \
    }

// The merger's projection, and then a block's down product added to it.
template <class T> void check_cublas(const model &source, double bound) {
    device_weights<T> weights;
    weights.load(source, row_layout::plain);
    cublas_products<T> products(test_queue());
    for (const int rows : ROW_COUNTS) {
        const device_array<float> values(noise(rows * HIDDEN)), y(rows * OUT_WIDTH);
        const floats start = noise(rows * WIDTH);
        const device_array<float> x(start);
        const device_rows<T> in(rows, HIDDEN);
        const device_array<typename cublas_products<T>::scratch_type> scratch(rows * OUT_WIDTH);
        const auto old_x = [&](int r) { return floats(&start[r * WIDTH], &start[r * WIDTH] + WIDTH); };
        products.next_batch();
        narrow(test_queue(), in.view(), values.data, rows);
        products.multiply(y.data, scratch.data, in.view(), weights.merger_projection, rows, false);
        CHECK_ROWS(y, OUT_WIDTH, plain_product(in.row(r, HIDDEN), {source.merger_projection, {}}), bound);
        products.multiply(x.data, scratch.data, in.view(), weights.blocks[0].down, rows, true);
        CHECK_ROWS(x, WIDTH, plain_product(in.row(r, HIDDEN), source.blocks[0].down, old_x(r)), bound);
    }
}

void check_fold(row_layout layout, const multiplier &multiply) {
    const model &source = *test_weights(1, 1.3);
    device_weights<half> weights;
    weights.load(source, layout);
    buffer memory;
    const device_linear<half> folded = fold_merger(test_queue(), memory, weights, multiply);

    const int rows = 3;
    const device_array<half> cells(noise(padded_rows(rows) * OUT_WIDTH));
    const device_array<float> y(rows * OUT_WIDTH);
    multiply(y.data, cells.data, folded, rows);
    const auto by_channel = [&](int r) {
        const floats cell = cells.row(r, OUT_WIDTH);
        floats values(OUT_WIDTH);
        for (int i = 0; i < OUT_WIDTH; i++) values[i] = cell[i % CELL_PATCHES * WIDTH + i / CELL_PATCHES];
        return values;
    };
    CHECK_ROWS(y, OUT_WIDTH,
               plain_product(plain_product(by_channel(r), source.downsample), {source.merger_projection, {}}),
               ROUNDING<half>);
}

void check_block_chain(const model &source, const device_weights<half> &weights, int rows) {
    const block_weights &block = source.blocks[0];
    const device_block<half> &w = weights.blocks[0];
    const std::vector<row_place> place = random_places(rows, rows);
    const device_array<row_place> places(place);
    const int padded = padded_rows(rows); // the spare rows of `input` and `hidden` stay NaN
    const device_array<half> patches(noise(padded * PATCH_VALUES)), input(padded * WIDTH), hidden(padded * HIDDEN),
        qkv(rows * QKV_WIDTH);
    const device_array<float> x(rows * WIDTH), squares(rows * split_norm::STRIPS), applied(rows), latest(rows);
    const split_norm norm = {input.data, squares.data,         applied.data, latest.data,
                             rows,       source.block_epsilon, places.data};
    const auto embedded = [&](int r) { return plain_product(patches.row(r, PATCH_VALUES), source.patch); };

    product_chain chain(test_queue());
    chain.begin(rows);
    chain.add(x.data, patches.data, weights.patch, rows, add_to_residual{norm, true}, w.mlp_norm.gain);
    chain.add(hidden.data, input.data, w.gate_up, rows, gate_hidden{norm});
    chain.add(x.data, hidden.data, w.down, rows, add_to_residual{norm, false}, w.attention_norm.gain);
    chain.add(qkv.data, input.data, w.qkv, rows, rotate_heads{norm, false, w.qk_norm.epsilon}, w.qk_norm.gain);
    chain.launch();

    const auto normed = [&](int r) {
        return plain_rms_norm(embedded(r), widen(block.mlp_norm).data(), source.block_epsilon);
    };
    CHECK_ROWS(hidden, HIDDEN, plain_hidden(normed(r), block.gate, block.up), HALF_BOUND);
    CHECK_ROWS(x, WIDTH, plain_product(hidden.row(r, HIDDEN), block.down, embedded(r)), SUM_BOUND);
    CHECK_ROWS(qkv, QKV_WIDTH, plain_qkv(x.row(r, WIDTH), source, place[r]), HALF_BOUND);
}

void check_merger_chain(const model &source, const device_weights<half> &weights, int rows) {
    const device_array<half> in(noise(padded_rows(rows) * OUT_WIDTH)), hidden(padded_rows(rows) * MERGER_HIDDEN);
    const device_array<float> y(rows * OUT_WIDTH);
    product_chain chain(test_queue());
    chain.begin(rows);
    chain.add(hidden.data, in.data, weights.merger_gate_up, rows, gate_hidden{});
    chain.add(y.data, hidden.data, weights.merger_down, rows, write_tokens{});
    chain.launch();

    CHECK_ROWS(hidden, MERGER_HIDDEN,
               plain_hidden(in.row(r, OUT_WIDTH), {source.merger_gate, {}}, {source.merger_up, {}}), HALF_BOUND);
    CHECK_ROWS(y, OUT_WIDTH, plain_product(hidden.row(r, MERGER_HIDDEN), {source.merger_down, {}}), SUM_BOUND);
}

} // namespace

TEST(cublas_products_in_halves) {
    NEED_GPU();
    check_cublas<half>(*test_weights(1, 1.3), SUM_BOUND);
}

TEST(cublas_products_in_parts) {
    NEED_GPU();
    constexpr double CHUNK_BOUND = 64 * ROUNDING<float>; // a chunk has as many partial sums
    model source = *test_weights(1, 1.3);
    check_cublas<split>(source, CHUNK_BOUND);

    const floats fine = noise(WIDTH * HIDDEN, 0.03f), faint = noise(OUT_WIDTH * OUT_WIDTH, 1e-20f);
    source.blocks[0].down.weight = {fine.data(), TYPE_F32, WIDTH, HIDDEN};
    source.merger_projection = {faint.data(), TYPE_F32, OUT_WIDTH, OUT_WIDTH};
    check_cublas<split>(source, CHUNK_BOUND);
}

TEST(the_probe_tells_another_order_of_sums) {
    NEED_GPU();
    cublas library(test_queue());
    buffer scratch;
    const auto whole = [&](const cublas_product &product) { library.multiply(product); };
    const auto in_two = [&](cublas_product product) {
        product.kind.inputs /= 2;
        library.multiply(product);
        product.in.first += product.kind.inputs;
        product.weight.first += product.kind.inputs;
        product.kind.adds = true;
        library.multiply(product);
    };
    const product_kind kind = {WIDTH, WIDTH};
    CHECK(give_same_bits(test_queue(), scratch, kind, whole, whole), "a product differs from itself");
    CHECK(!give_same_bits(test_queue(), scratch, kind, whole, in_two), "a split sum passed");
}

TEST(cublas_folds_the_downsampling_into_the_projection) {
    NEED_GPU();
    cublas_products<half> products(test_queue());
    check_fold(row_layout::plain, [&](float *sums, const half *in, const device_linear<half> &linear, int rows) {
        products.multiply(sums, nullptr, in, linear, rows, false);
    });
}

TEST(hopper_products_with_each_epilogue) {
    NEED_HOPPER();
    model source = *test_weights(1, 1.3);
    source.block_epsilon = 0.5f; // large enough to count
    source.rms_epsilon = 0.125f;
    device_weights<half> weights;
    weights.load(source, row_layout::wgmma);
    for (const int rows : ROW_COUNTS) {
        check_block_chain(source, weights, rows);
        check_merger_chain(source, weights, rows);
    }
}

TEST(hopper_folds_the_downsampling_into_the_projection) {
    NEED_HOPPER();
    product_chain chain(test_queue());
    check_fold(row_layout::wgmma, [&](float *sums, const half *in, const device_linear<half> &linear, int rows) {
        chain.begin(rows);
        chain.add(sums, in, linear, rows, write_tokens{});
        chain.launch();
    });
}
