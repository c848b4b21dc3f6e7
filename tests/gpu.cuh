// Support for the tests of the GPU's kernels.
#pragma once
#include "kernels/cuda/batch.cuh"
#include "kernels/cuda/operands.cuh"
#include "tests/check.h"

#include <atomic>
#include <cmath>
#include <cuda_bf16.h>
#include <vector>

using std::atomic_bool; // before C++23, <stdatomic.h> does not declare it
extern "C" {
#include "tests/towers.h"
}

using floats = std::vector<float>;

// Half of the last place: what one rounding may cost.
template <class T>
constexpr double ROUNDING = std::is_same_v<T, float>  ? 0x1p-24
                            : IS_SPLIT<T>             ? 0x1p-22
                            : std::is_same_v<T, half> ? 0x1p-11
                                                      : 0x1p-8;

// The first number of the compute capability, or 0 without a GPU.
inline int gpu_generation() {
    int major = 0;
    return cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0) == cudaSuccess ? major : 0;
}
#define NEED_GPU() SKIP_UNLESS(gpu_generation() >= 8, "no GPU")
#define NEED_HOPPER() SKIP_UNLESS(gpu_generation() == 9, "no Hopper GPU")

inline queue test_queue() {
    int multiprocessors;
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    return {cudaStreamLegacy, multiprocessors, can_start_early()};
}

inline floats noise(size_t count, float deviation = 1, float mean = 0) {
    floats values(count);
    for (float &value : values) value = mean + deviation * random_normal();
    return values;
}

// Allocated to the byte, so that compute-sanitizer sees an overrun. It starts as NaN, so that a gap shows.
template <class T> struct device_array {
    T *data = nullptr;
    size_t count;

    explicit device_array(size_t count) : count(count) {
        check(cudaMalloc(&data, count * sizeof(T)));
        check(cudaMemset(data, 0xff, count * sizeof(T)));
    }
    template <class From> explicit device_array(const std::vector<From> &values) : device_array(values.size()) {
        const std::vector<T> converted(values.begin(), values.end());
        check(cudaMemcpy(data, converted.data(), count * sizeof(T), cudaMemcpyHostToDevice));
    }
    device_array(const device_array &) = delete;
    ~device_array() { cudaFree(data); }

    template <class Stored = T> floats read(size_t first, size_t length) const {
        std::vector<Stored> values(length);
        check(cudaMemcpy(values.data(), data + first, length * sizeof(T), cudaMemcpyDeviceToHost));
        return {values.begin(), values.end()};
    }
    floats row(size_t index, size_t width) const { return read(index * width, width); }
};

// A product's input, with a reader of its own for the layout.
template <class T> struct device_rows;

template <> struct device_rows<half> : device_array<half> {
    device_rows(size_t rows, int width) : device_array(rows * width) {}
    half *view() const { return data; }
};

template <> struct device_rows<split> {
    device_array<half> chunks;
    device_array<float> units;

    device_rows(size_t rows, int width) : chunks(rows * 2 * width), units(rows) {}
    split_rows view() const { return {chunks.data, units.data}; }

    floats row(size_t index, size_t width) const {
        const floats stored = chunks.row(index, 2 * width);
        const size_t chunk = chunk_width(int(width));
        const float unit = units.read(index, 1)[0];
        floats values;
        for (size_t first = 0; first < 2 * width; first += 2 * chunk)
            for (size_t i = first; i < first + chunk; i++) values.push_back((stored[i] + stored[i + chunk]) * unit);
        return values;
    }
};

inline double error_of(const floats &found, const floats &expected) {
    return found.size() == expected.size() ? relative_l2(found.data(), expected.data(), found.size()) : INFINITY;
}

// The plain formulas, in doubles.

inline floats plain_rms_norm(floats values, const float *gain, double epsilon) {
    double squares = 0;
    for (double value : values) squares += value * value;
    const double rms = std::sqrt(squares / values.size() + epsilon);
    for (size_t i = 0; i < values.size(); i++) values[i] = float(values[i] / rms * gain[i]);
    return values;
}

inline float plain_swiglu(double gate, double up) {
    gate = std::fmin(gate, 10);
    return float(gate / (1 + std::exp(-gate)) * std::fmax(-10, std::fmin(up, 10)));
}

inline floats plain_head(const float *sums, const float *gain, double epsilon, const row_place &place) {
    const floats normed = plain_rms_norm({sums, sums + HEAD_WIDTH}, gain, epsilon);
    floats turned(HEAD_WIDTH);
    for (int i = 0; i < 32; i++) {
        const double angle = float(i < 16 ? place.y : place.x) * (1 / float(std::pow(10000., i % 16 / 16.)));
        turned[i] = float(normed[i] * std::cos(angle) - normed[i + 32] * std::sin(angle));
        turned[i + 32] = float(normed[i + 32] * std::cos(angle) + normed[i] * std::sin(angle));
    }
    return turned;
}

// Up to the length of a long strip.
inline std::vector<row_place> random_places(int rows, int image_rows) {
    std::vector<row_place> places(rows);
    for (int i = 0; i < rows; i++) places[i] = {int(random_bits() % 100), int(random_bits() % 16000), i, image_rows};
    return places;
}
