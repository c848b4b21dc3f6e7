// The tower's steps for any card, in either precision: cuBLAS products with a small kernel between each two.
#include "kernels/cuda/cublas_products.cuh"
#include "kernels/cuda/fold.cuh"
#include "kernels/cuda/steps.cuh"

namespace {

template <class Take> void take_rows(Take take, half *&matrix, size_t rows, int width) { take(matrix, rows * width); }

template <class Take> void take_rows(Take take, split_rows &matrix, size_t rows, int width) {
    take(matrix.chunks, rows * 2 * width);
    take(matrix.units, rows);
}

template <class T> class portable_steps final : public tower_steps {
  public:
    portable_steps(const queue &on, bool may_bound_scores) : on(on), may_bound_scores(may_bound_scores), products(on) {}

    void load(const model &source) override {
        weights.load(source, row_layout::plain);
        // Folded weights would need low parts, and so save next to nothing in float32.
        if constexpr (!IS_SPLIT<T>)
            folded = fold_merger(on, folded_memory, weights, [&](float *out, const half *in, auto &linear, int count) {
                products.multiply(out, nullptr, in, linear, count, false);
            });
    }

    attention_plan plan_attention(const packed_batch &next) const override {
        return plan_portable_attention<T>(next, on.multiprocessors);
    }

    void begin(const device_batch &next) override {
        products.next_batch();
        batch = next;
        rows = next.rows;
        tokens = rows / CELL_PATCHES;
        carve(activations, [&, count = size_t(rows)](auto take) {
            take(x, count * WIDTH);
            take(y, count * WIDTH);
            take(places, count);
            take_rows(take, narrow_rows, count, WIDTH);
            take_rows(take, wide_rows, count, HIDDEN);
            take(scratch, count * 2 * HIDDEN);
        });
    }

    void embed() override {
        cut_patches(on, wide_rows, places, batch);
        products.multiply(x, scratch, wide_rows, weights.patch, rows, false);
    }

    void project_qkv(int block) override {
        const device_block<T> &w = weights.blocks[block];
        rms_norm(on, narrow_rows, x, w.attention_norm, rows);
        const auto sums = products.sums(scratch, narrow_rows, w.qkv, rows);
        if constexpr (IS_SPLIT<T>)
            rotate_qkv(on, qkv_of(w), sums, w.qk_norm, places, rows);
        else
            rotate_qkv(on, qkv_of(w), w.qk_norm, places, rows);
    }

    void attend(int block) override { portable_attention(on, narrow_rows, qkv_of(weights.blocks[block]), batch); }

    void project_and_add(int block) override {
        products.multiply(x, scratch, narrow_rows, weights.blocks[block].projection, rows, true);
    }

    void gated_mlp(int block) override {
        const device_block<T> &w = weights.blocks[block];
        rms_norm(on, narrow_rows, x, w.mlp_norm, rows);
        swiglu(on, wide_rows, products.sums(scratch, narrow_rows, w.gate_up, rows), rows);
        products.multiply(x, scratch, wide_rows, w.down, rows, true);
    }

    void downsample() override { project_cells(weights.downsample); }

    void merge() override {
        if constexpr (IS_SPLIT<T>) {
            project_cells(weights.downsample);
            narrow(on, narrow_rows, y, tokens);
            products.multiply(y, scratch, narrow_rows, weights.merger_projection, tokens, false);
        } else {
            project_cells(folded);
        }
        layer_norm_gelu(on, narrow_rows, y, weights.merger_gain, weights.merger_bias, tokens);
        swiglu(on, wide_rows, products.sums(scratch, narrow_rows, weights.merger_gate_up, tokens), tokens);
        products.multiply(y, scratch, wide_rows, weights.merger_down, tokens, false);
    }

  private:
    auto qkv_of(const device_block<T> &w) const {
        if constexpr (IS_SPLIT<T>)
            return split_qkv{wide_rows.chunks, {w.qkv_units[PART_Q], w.qkv_units[PART_K], w.qkv_units[PART_V]}};
        else
            return half_qkv{scratch, may_bound_scores && w.scores_are_bounded};
    }

    void project_cells(const device_linear<T> &linear) {
        rms_norm_cells(on, narrow_rows, x, weights.final_norm, tokens);
        products.multiply(y, scratch, narrow_rows, linear, tokens, false);
    }

    const queue on;
    const bool may_bound_scores;
    cublas_products<T> products;
    device_weights<T> weights;
    buffer folded_memory;
    device_linear<half> folded; // the downsampling and the merger's projection

    device_batch batch;
    int rows, tokens;
    buffer activations;
    row_place *places;
    input_rows<T> narrow_rows; // a normed row, or attention's result
    input_rows<T> wide_rows;   // patches, split qkv, or the MLP's hidden row
    cublas_products<T>::scratch_type *scratch;
};

} // namespace

std::unique_ptr<tower_steps> make_portable_steps(const queue &on, precision arithmetic, bool may_bound_scores) {
    if (arithmetic == PRECISION_EXACT) return std::make_unique<portable_steps<split>>(on, false);
    return std::make_unique<portable_steps<half>>(on, may_bound_scores);
}
