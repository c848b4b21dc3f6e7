// Decides where each of the model's tensors goes on the device.
#include "kernels/cuda/weights.cuh"

#include "kernels/cuda/streams.cuh"
#include "kernels/cuda/upload.cuh"
#include "kernels/score_bound.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace {

std::vector<float> widen(const tensor &source) {
    std::vector<float> values(size_t(source.rows) * source.columns);
    values_widen(values.data(), source.data, source.type, values.size());
    return values;
}

float peak_of(const std::vector<float> &values) {
    return std::accumulate(values.begin(), values.end(), 0.f,
                           [](float peak, float x) { return std::max(peak, std::abs(x)); });
}

// Once the weights have their units. q and k share their range evenly. A normed row is at most sqrt(WIDTH) long before
// its gain, which bounds v through the largest of its weights. That is about 2^8 times a usual v, and the parts have
// 2^17 to spare.
void choose_qkv_units(cudaStream_t stream, device_block<split> &to, const block_weights &from) {
    const float q_unit = unit_for(peak_of(widen(from.q_norm))), k_unit = unit_for(peak_of(widen(from.k_norm)));
    to.qkv_units[PART_Q] = std::ldexp(1.f, (std::ilogb(q_unit) - std::ilogb(k_unit)) / 2 - 1); // q has log2(e) / 8 too
    to.qkv_units[PART_K] = 1 / to.qkv_units[PART_Q];

    std::vector<float> units(QKV_WIDTH);
    copy_and_wait(stream, units.data(), to.qkv.weight.units, units.size());
    const std::vector<float> norm = widen(from.attention_norm), bias = widen(from.qkv.bias);
    double squares = 0, bound = 0;
    for (const double value : norm) squares += value * value;
    const double summed_inputs = std::sqrt(int(WIDTH) * squares); // at most
    const row_order order = {row_role::qkv, row_layout::plain};
    for (int row = 2 * WIDTH; row < QKV_WIDTH; row++)
        bound = std::max(bound, summed_inputs * PEAK_IN_UNITS * units[order.column_of(row)] + std::abs(bias[row]));
    to.qkv_units[PART_V] = unit_for(float(bound));
}

bool fits_16_bits(const tensor &weight) { return weight.type == TYPE_F16 || weight.type == TYPE_BF16; }

template <class Take> void take_matrix(Take take, half *&matrix, size_t outputs, int inputs, bool) {
    take(matrix, outputs * inputs);
}

template <class Take> void take_matrix(Take take, split_matrix &matrix, size_t outputs, int inputs, bool has_lows) {
    take(matrix.chunks, outputs * 2 * inputs);
    take(matrix.units, outputs);
    matrix.lows = nullptr;
    if (has_lows) take(matrix.lows, outputs * inputs);
}

// Collects the tensors, whose addresses are only known once all are counted.
template <class T> struct placement {
    row_layout layout;
    std::vector<std::pair<device_linear<T> *, bool>> linears; // and whether their weights have low parts
    std::vector<std::pair<device_linear<T> *, matrix_upload<T>>> matrices;
    std::vector<float> values;
    std::vector<std::pair<float **, size_t>> vectors;

    void add_vector(float *&to, const std::vector<float> &from) {
        vectors.emplace_back(&to, values.size());
        values.insert(values.end(), from.begin(), from.end());
    }

    void add_norm(norm_weights &to, const std::vector<float> &gain, float epsilon) {
        add_vector(to.gain, gain);
        to.epsilon = epsilon;
    }

    struct part {
        affine source;
        row_role role = row_role::plain;
    };

    void add_linear(device_linear<T> &to, std::initializer_list<part> parts, bool by_cell = false) {
        const tensor &first = parts.begin()->source.weight;
        to.outputs = first.rows * int(parts.size());
        to.inputs = first.columns;
        linears.emplace_back(
            &to, std::ranges::any_of(parts, [](const part &of) { return !fits_16_bits(of.source.weight); }));
        std::vector<float> bias(to.outputs);
        for (const auto &[source, role] : parts) {
            const row_order order = {role, layout};
            matrices.push_back({&to, {source.weight, {}, order, by_cell}});
            if (!source.bias.data) continue;
            const std::vector<float> own = widen(source.bias);
            for (int i = 0; i < first.rows; i++) bias[order.column_of(i)] = own[i];
        }
        add_vector(to.bias, bias);
    }

    void add_block(device_block<T> &to, const model &source, int index) {
        const block_weights &from = source.blocks[index];
        to.scores_are_bounded = has_bounded_scores(&from);
        const std::vector<float> k_gain = widen(from.k_norm);
        std::vector<float> gain = widen(from.q_norm);
        for (float &value : gain) value = scaled_q_gain(value);
        gain.insert(gain.end(), k_gain.begin(), k_gain.end());
        add_norm(to.qk_norm, gain, source.rms_epsilon);
        add_norm(to.attention_norm, widen(from.attention_norm), source.block_epsilon);
        add_norm(to.mlp_norm, widen(from.mlp_norm), source.block_epsilon);
        add_linear(to.qkv, {{from.qkv, row_role::qkv}});
        add_linear(to.projection, {{from.projection}});
        add_linear(to.gate_up, {{from.gate, row_role::gate}, {from.up, row_role::up}});
        add_linear(to.down, {{from.down}});
    }

    void send(cudaStream_t stream, buffer &matrix_memory, buffer &vector_memory) {
        const std::vector<half> rounded(values.begin(), values.end());
        float *base;
        half *rounded_base;
        carve(vector_memory, [&](auto take) {
            take(base, values.size());
            take(rounded_base, values.size());
        });
        copy_and_wait(stream, base, values.data(), values.size());
        copy_and_wait(stream, rounded_base, rounded.data(), values.size());
        for (const auto &[pointer, offset] : vectors) *pointer = base + offset;
        for (const auto &[linear, has_lows] : linears) linear->rounded_bias = rounded_base + (linear->bias - base);

        carve(matrix_memory, [&](auto take) {
            for (const auto &[linear, has_lows] : linears)
                take_matrix(take, linear->weight, linear->outputs, linear->inputs, has_lows);
        });
        std::vector<matrix_upload<T>> uploads;
        for (auto [linear, upload] : matrices) {
            upload.to = linear->weight;
            uploads.push_back(upload);
        }
        upload_matrices(uploads);
    }
};

} // namespace

template <class T> void device_weights<T>::load(const model &source, row_layout wanted) {
    placement<T> all;
    all.layout = wanted;
    layout = wanted;
    depth = source.depth;
    all.add_linear(patch, {{source.patch}});
    for (int i = 0; i < depth; i++) all.add_block(blocks[i], source, i);
    all.add_norm(final_norm, widen(source.final_norm), source.rms_epsilon);
    all.add_linear(downsample, {{source.downsample}}, true);
    all.add_linear(merger_projection, {{{source.merger_projection, {}}}});
    all.add_vector(merger_gain, widen(source.merger_norm.weight));
    all.add_vector(merger_bias, widen(source.merger_norm.bias));
    all.add_linear(merger_gate_up,
                   {{{source.merger_gate, {}}, row_role::gate}, {{source.merger_up, {}}, row_role::up}});
    all.add_linear(merger_down, {{{source.merger_down, {}}}});
    const private_stream stream;
    all.send(stream.handle, matrices, vectors);
    if constexpr (IS_SPLIT<T>)
        for (int i = 0; i < depth; i++) choose_qkv_units(stream.handle, blocks[i], source.blocks[i]);
}
template struct device_weights<half>;
template struct device_weights<split>;
