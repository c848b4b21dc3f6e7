// Decides where each of the model's tensors goes on the device.
#include "kernels/cuda/weights.cuh"

#include "kernels/cuda/launchers.cuh"
#include "kernels/cuda/upload.cuh"

#include <algorithm>
#include <cmath>

namespace {

std::vector<float> widen(const tensor &source) {
    std::vector<float> values(size_t(source.rows) * source.columns);
    values_widen(values.data(), source.data, source.type, values.size());
    return values;
}

// After RMSNorm a head's length is at most 8, and rotation only mixes the two values of a pair. So a score is at
// most 64 times the largest product of a q gain and a k gain within one pair.
float bound_scores(const float *q_gain, const float *k_gain) {
    const auto larger = [](const float *gain) { return std::max(std::abs(gain[0]), std::abs(gain[HEAD_WIDTH / 2])); };
    float largest = 0;
    for (int i = 0; i < HEAD_WIDTH / 2; i++) largest = std::max(largest, larger(q_gain + i) * larger(k_gain + i));
    return float(HEAD_WIDTH) * largest;
}

// Collects the tensors, whose addresses are only known once all are counted.
template <class T> struct layout {
    bool shuffled;
    std::vector<device_linear<T> *> linears;
    std::vector<std::pair<device_linear<T> *, matrix_upload>> matrices;
    std::vector<float> values;
    std::vector<std::pair<float **, size_t>> vectors;

    void add_vector(float *&to, const std::vector<float> &from) {
        vectors.emplace_back(&to, values.size());
        values.insert(values.end(), from.begin(), from.end());
    }

    struct part {
        affine source;
        row_role role = row_role::plain;
    };

    void add_linear(device_linear<T> &to, std::initializer_list<part> parts, bool by_cell = false) {
        const tensor &first = parts.begin()->source.weight;
        to.outputs = first.rows * int(parts.size()), to.inputs = first.columns;
        linears.push_back(&to);
        std::vector<float> bias(to.outputs);
        for (const auto &[source, role] : parts) {
            const row_order order = {role, shuffled};
            matrices.push_back({&to, {source.weight, nullptr, order, by_cell}});
            if (!source.bias.data) continue;
            const std::vector<float> own = widen(source.bias);
            for (int i = 0; i < first.rows; i++) bias[order.column_of(i)] = own[i];
        }
        add_vector(to.bias, bias);
    }

    void add_block(device_block<T> &to, const block_weights &from) {
        const std::vector<float> q_gain = widen(from.q_norm), k_gain = widen(from.k_norm);
        std::vector<float> gain = q_gain;
        for (float &value : gain) value = float(value * M_LOG2E / std::sqrt(double(HEAD_WIDTH)));
        to.score_bound = bound_scores(gain.data(), k_gain.data());
        gain.insert(gain.end(), k_gain.begin(), k_gain.end());
        add_vector(to.qk_gain, gain);
        add_vector(to.attention_norm, widen(from.attention_norm));
        add_vector(to.mlp_norm, widen(from.mlp_norm));
        add_linear(to.qkv, {{from.qkv, row_role::qkv}});
        add_linear(to.projection, {{from.projection}});
        add_linear(to.gate_up, {{from.gate, row_role::gate}, {from.up, row_role::up}});
        add_linear(to.down, {{from.down}});
    }

    void send(buffer &matrix_memory, buffer &vector_memory) {
        float *base = vector_memory.reserve<float>(values.size());
        check(cudaMemcpy(base, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
        for (const auto &[pointer, offset] : vectors) *pointer = base + offset;

        carve(matrix_memory, [&](auto take) {
            for (device_linear<T> *linear : linears) take(linear->weight, size_t(linear->outputs) * linear->inputs);
        });
        std::vector<matrix_upload> uploads;
        for (auto [linear, upload] : matrices) upload.to = linear->weight, uploads.push_back(upload);
        upload_matrices<T>(uploads);
    }
};

} // namespace

template <class T> void device_weights<T>::load(const model &source, bool for_wgmma) {
    layout<T> all;
    all.shuffled = for_wgmma;
    depth = source.depth;
    all.add_linear(patch, {{source.patch}});
    for (int i = 0; i < depth; i++) all.add_block(blocks[i], source.blocks[i]);
    all.add_vector(final_norm, widen(source.final_norm));
    all.add_linear(downsample, {{source.downsample}}, true);
    all.add_linear(merger_projection, {{{source.merger_projection, {}}}});
    all.add_vector(merger_gain, widen(source.merger_norm.weight));
    all.add_vector(merger_bias, widen(source.merger_norm.bias));
    all.add_linear(merger_gate_up,
                   {{{source.merger_gate, {}}, row_role::gate}, {{source.merger_up, {}}, row_role::up}});
    all.add_linear(merger_down, {{{source.merger_down, {}}}});
    all.send(matrices, vectors);
}
template struct device_weights<half>;
template struct device_weights<float>;
