// The tower's steps on Hopper: two launches a block, attention and a chain of four products.
#include "kernels/cuda/fold.cuh"
#include "kernels/cuda/hopper/chain.cuh"
#include "kernels/cuda/steps.cuh"

namespace {

class hopper_steps final : public tower_steps {
  public:
    hopper_steps(const queue &on, bool may_bound_scores) : on(on), may_bound_scores(may_bound_scores) {}

    void load(const model &source) override {
        weights.load(source, row_layout::wgmma);
        norm.epsilon = source.block_epsilon;
        const auto multiply = [&](float *sums, const half *in, const device_linear<half> &linear, int count) {
            products.begin(OUT_WIDTH);
            products.add(sums, in, linear, count, write_tokens{});
            products.launch();
        };
        folded = fold_merger(on, folded_memory, weights, multiply);
    }

    attention_plan plan_attention(const packed_batch &next) const override {
        return plan_hopper_attention(next, on.multiprocessors);
    }

    void begin(const device_batch &next) override {
        batch = next;
        rows = next.rows;
        tokens = rows / CELL_PATCHES;
        norm.pitch = ceil_div(rows, 32) * 32; // whole cache lines
        carve(activations, [&, count = size_t(padded_rows(tokens)) * CELL_PATCHES](auto take) {
            take(x, count * WIDTH);
            take(y, count * WIDTH);
            take(places, count);
            take(norm.input, count * WIDTH);
            take(qkv, count * QKV_WIDTH);
            take(attended, count * WIDTH);
            take(hidden, count * HIDDEN);
            take(norm.squares, count * norm.STRIPS);
            take(norm.applied, count);
            take(norm.latest, count);
        });
        norm.places = places;
        products.begin(rows);
    }

    void embed() override {
        cut_patches(on, hidden, places, batch);
        add_before_block(0, hidden, weights.patch);
    }

    void project_qkv(int block) override {
        const device_block<half> &w = weights.blocks[block];
        const rotate_heads epilogue = {norm, is_bounded(block), w.qk_norm.epsilon};
        products.add(qkv, norm.input, w.qkv, rows, epilogue, w.qk_norm.gain);
    }

    void attend(int block) override {
        products.launch_then([&](int *early_blocks) {
            return hopper_attention(on, attended, qkv, batch, is_bounded(block), early_blocks);
        });
    }

    void project_and_add(int block) override {
        const device_block<half> &w = weights.blocks[block];
        products.add(x, attended, w.projection, rows, add_to_residual{norm, false}, w.mlp_norm.gain);
    }

    void gated_mlp(int block) override {
        const device_block<half> &w = weights.blocks[block];
        products.add(hidden, norm.input, w.gate_up, rows, gate_hidden{norm});
        add_before_block(block + 1, hidden, w.down);
    }

    void downsample() override { project_cells(weights.downsample); }

    void merge() override {
        project_cells(folded);
        flush();
        layer_norm_gelu(on, norm.input, y, weights.merger_gain, weights.merger_bias, tokens);
        products.add(hidden, norm.input, weights.merger_gate_up, tokens, gate_hidden{});
        products.add(y, hidden, weights.merger_down, tokens, write_tokens{});
    }

    void flush() override { products.launch(); }

  private:
    bool is_bounded(int block) const { return may_bound_scores && weights.blocks[block].scores_are_bounded; }

    // A token's input is four rows with four norms, which no factor on its sums could apply.
    void project_cells(const device_linear<half> &linear) {
        flush();
        rms_norm_cells(on, norm.input, x, weights.final_norm, tokens);
        products.add(y, norm.input, linear, tokens, write_tokens{});
    }

    void add_before_block(int block, const half *in, const device_linear<half> &linear) {
        const norm_weights &next = block == weights.depth ? weights.final_norm : weights.blocks[block].attention_norm;
        products.add(x, in, linear, rows, add_to_residual{norm, block == 0}, next.gain);
    }

    const queue on;
    const bool may_bound_scores;
    device_weights<half> weights;
    buffer folded_memory;
    device_linear<half> folded; // the downsampling and the merger's projection

    device_batch batch;
    int rows, tokens;
    buffer activations;
    row_place *places;
    split_norm norm;
    half *qkv, *attended, *hidden;
    product_chain products{on};
};

} // namespace

std::unique_ptr<tower_steps> make_hopper_steps(const queue &on, bool may_bound_scores) {
    return std::make_unique<hopper_steps>(on, may_bound_scores);
}
