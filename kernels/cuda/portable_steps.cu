// The tower's steps for any card, and in float32 for all: cuBLAS products with a small kernel between each two.
#include "kernels/cuda/cublas.cuh"
#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/steps.cuh"

namespace {

template <class T> class portable_steps final : public tower_steps {
  public:
    // cuBLAS's kernels do not tell the next one when it may start.
    explicit portable_steps(const queue &given) : on{given.stream, given.multiprocessors, false}, products(on) {}

    void load(const model &source) override { weights.load(source, false); }

    attention_plan plan_attention(const packed_batch &next) const override { return plan_portable_attention(next); }

    void begin(const device_batch &next) override {
        batch = next, rows = next.rows, tokens = rows / CELL_PATCHES;
        carve(activations, [&, count = size_t(rows)](auto take) {
            take(x, count * WIDTH), take(y, count * WIDTH), take(places, count);
            take(narrow_rows, count * WIDTH), take(wide_rows, count * HIDDEN), take(gate_up, count * 2 * HIDDEN);
        });
    }

    void embed() override {
        cut_patches(on, wide_rows, places, batch);
        products.multiply(x, wide_rows, weights.patch, rows);
    }

    void project_qkv(int block) override {
        const device_block<T> &w = weights.blocks[block];
        static_assert(QKV_WIDTH * sizeof(float) <= 2 * HIDDEN * sizeof(T));
        float *sums = reinterpret_cast<float *>(gate_up);
        rms_norm(on, narrow_rows, x, w.attention_norm, rows);
        products.multiply(sums, narrow_rows, w.qkv, rows);
        rotate_qkv(on, wide_rows, sums, w.qk_gain, places, rows);
    }

    void attend(int) override { portable_attention(on, narrow_rows, wide_rows, batch); }

    void project_and_add(int block) override {
        products.multiply_add(x, narrow_rows, weights.blocks[block].projection, rows);
    }

    void gated_mlp(int block) override {
        const device_block<T> &w = weights.blocks[block];
        rms_norm(on, narrow_rows, x, w.mlp_norm, rows);
        gate(w.gate_up, rows);
        products.multiply_add(x, wide_rows, w.down, rows);
    }

    void downsample() override {
        rms_norm(on, narrow_rows, x, weights.final_norm, rows);
        products.multiply(y, narrow_rows, weights.downsample, tokens);
    }

    void merge() override {
        downsample();
        narrow(on, narrow_rows, y, tokens);
        products.multiply(y, narrow_rows, weights.merger_projection, tokens);
        layer_norm_gelu(on, narrow_rows, y, weights.merger_gain, weights.merger_bias, tokens);
        gate(weights.merger_gate_up, tokens);
        products.multiply(y, wide_rows, weights.merger_down, tokens);
    }

  private:
    void gate(const device_linear<T> &linear, int count) {
        products.multiply_without_bias(gate_up, narrow_rows, linear, count);
        swiglu(on, wide_rows, gate_up, linear.bias, count, linear.outputs / 2);
    }

    queue on;
    cublas_products<T> products;
    device_weights<T> weights;

    device_batch batch;
    int rows, tokens;
    buffer activations;
    row_place *places;
    T *narrow_rows; // a normed row, or attention's result
    T *wide_rows;   // patches, qkv, or the MLP's hidden row
    T *gate_up;
};

} // namespace

std::unique_ptr<tower_steps> make_portable_steps(const queue &on, precision arithmetic) {
    if (arithmetic == PRECISION_EXACT) return std::make_unique<portable_steps<float>>(on);
    return std::make_unique<portable_steps<half>>(on);
}
