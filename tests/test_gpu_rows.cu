// The GPU's kernels that work row by row, each against its formula.
#include "kernels/cuda/launchers.cuh"
#include "tests/gpu.cuh"
extern "C" {
#include "kernels/cpu/patches.h"
}

#include <algorithm>
#include <span>

namespace {

constexpr int ROWS = 36;
constexpr float EPSILON = 3e-4f; // not the model's, which a kernel might assume

// One rounding to T, after a few steps in float32.
template <class T> constexpr double BOUND = (IS_SPLIT<T> ? ROUNDING<float> : ROUNDING<T>)+16 * ROUNDING<float>;

// Sums as a product leaves them, and the values that they stand for.
template <class T> struct made_sums {
    const int width;
    const floats bias = noise(width, IS_SPLIT<T> ? 1 : 0), row_units = powers_of_two(ROWS),
                 column_units = powers_of_two(width);
    const device_array<float> biases{bias}, rows{row_units}, columns{column_units};
    const device_array<std::conditional_t<IS_SPLIT<T>, float, half>> stored;

    made_sums(int width, float deviation) : width(width), stored(noise(ROWS * width, deviation)) {}

    static floats powers_of_two(int count) {
        floats units(count, 1);
        for (float &unit : units)
            if (IS_SPLIT<T>) unit = std::ldexp(unit, int(random_bits() % 3) - 1);
        return units;
    }

    auto view() const {
        if constexpr (IS_SPLIT<T>)
            return split_sums{stored.data, rows.data, columns.data, biases.data, width};
        else
            return half_sums{stored.data, width};
    }

    floats row(int index) const {
        floats values = stored.row(index, width);
        for (int i = 0; i < width; i++) values[i] = values[i] * row_units[index] * column_units[i] + bias[i];
        return values;
    }
};

#define CHECK_ROW(out, index, expected)                                                                                \
    do {                                                                                                               \
        const double error = error_of((out).row(index, (expected).size()), expected);                                  \
        CHECK(error <= BOUND<T>, "row %d: error %g", index, error);                                                    \
    } while (0)

template <class T> void check_patches() {
    const int sizes[][2] = {{3, 2}, {1, 1}, {2, 5}}; // in cells; the second is a pair of frames
    std::vector<uint8_t> pixels;
    std::vector<device_image> images;
    int rows = 0;
    for (const auto &[across, down] : sizes) {
        const size_t first = pixels.size(), bytes = across * down * CELL * CELL * 3, second = across == 1 ? bytes : 0;
        for (size_t i = 0; i < bytes + second; i++) pixels.push_back(uint8_t(random_bits()));
        images.push_back({{first, first + second}, across * CELL, rows, across * down * CELL_PATCHES});
        rows += images.back().rows;
    }
    const device_array<uint8_t> sent(pixels);
    const device_array<device_image> table(images);
    const device_rows<T> patches(rows, PATCH_VALUES);
    const device_array<row_place> places(rows);
    cut_patches(test_queue(), patches.view(), places.data, {sent.data, table.data, nullptr, 3, 0, 0, 0, 0, rows});

    for (const device_image &image : images) {
        const canvas source = {{&pixels[image.frames[0]], &pixels[image.frames[1]]},
                               image.width,
                               image.rows * PATCH * PATCH / image.width};
        floats expected(image.rows * PATCH_VALUES);
        canvas_to_patches(expected.data(), &source);
        for (float &value : expected) {
            const float scaled = value * 0x1p13f, high = half(scaled); // the unit of a peak from 2 to 4
            value = IS_SPLIT<T> ? (high + float(half(scaled - high))) * 0x1p-13f : float(half(value));
        }
        for (int r = 0; r < image.rows; r++)
            CHECK(std::ranges::equal(patches.row(image.first_row + r, PATCH_VALUES),
                                     std::span(&expected[r * PATCH_VALUES], PATCH_VALUES)),
                  "row %d differs", image.first_row + r);
    }
    row_place last_but_one;
    check(cudaMemcpy(&last_but_one, places.data + rows - 2, sizeof last_but_one, cudaMemcpyDeviceToHost));
    const auto [y, x, index, image_rows] = last_but_one;
    CHECK(y == 9 && x == 2 && index == 38 && image_rows == 40, "row %d of %d at %d, %d", index, image_rows, y, x);
}

template <class T> void check_rms_norm() {
    floats values = noise(ROWS * WIDTH, 30);
    for (int i = 0; i < WIDTH; i++) values[i] *= 1e-4f; // where epsilon counts
    const floats gain = noise(WIDTH, 0.3f, 1);
    const device_array<float> x(values), gains(gain);
    const device_rows<T> out(ROWS, WIDTH), cells(ROWS / CELL_PATCHES, OUT_WIDTH);
    rms_norm(test_queue(), out.view(), x.data, {gains.data, EPSILON}, ROWS);
    rms_norm_cells(test_queue(), cells.view(), x.data, {gains.data, EPSILON}, ROWS / CELL_PATCHES);
    floats cell;
    for (int r = 0; r < ROWS; r++) {
        const floats expected = plain_rms_norm(x.row(r, WIDTH), gain.data(), EPSILON);
        CHECK_ROW(out, r, expected);
        cell.insert(cell.end(), expected.begin(), expected.end());
        if (cell.size() < OUT_WIDTH) continue;
        CHECK_ROW(cells, r / CELL_PATCHES, cell);
        cell.clear();
    }
}

template <class T> void check_layer_norm() {
    const floats gain = noise(OUT_WIDTH, 0.3f, 1), bias = noise(OUT_WIDTH, 0.3f);
    const device_array<float> y(noise(ROWS * OUT_WIDTH, 3, 2)), gains(gain), biases(bias);
    const device_rows<T> out(ROWS, OUT_WIDTH), narrowed(ROWS, OUT_WIDTH);
    layer_norm_gelu(test_queue(), out.view(), y.data, gains.data, biases.data, ROWS);
    narrow(test_queue(), narrowed.view(), y.data, ROWS);
    for (int r = 0; r < ROWS; r++) {
        floats values = y.row(r, OUT_WIDTH);
        CHECK_ROW(narrowed, r, values);
        double mean = 0;
        for (double value : values) mean += value / values.size();
        for (float &value : values) value = float(value - mean);
        values = plain_rms_norm(values, gain.data(), NORM_EPSILON);
        for (int i = 0; i < OUT_WIDTH; i++) {
            const double normed = values[i] + bias[i];
            values[i] = float(normed / 2 * (1 + std::erf(normed / std::sqrt(2.))));
        }
        CHECK_ROW(out, r, values);
    }
}

template <class T> void check_rotation() {
    const floats gain = noise(2 * HEAD_WIDTH, 0.3f, 1);
    const std::vector<row_place> place = random_places(ROWS, ROWS);
    const made_sums<T> sums(QKV_WIDTH, 3);
    const device_array<float> gains(gain);
    const device_array<row_place> places(place);
    const device_array<half> qkv(ROWS * 2 * QKV_WIDTH);
    const norm_weights norm = {gains.data, 0.5f}; // large enough to count
    const split_qkv in_parts = {qkv.data, {0x1p-10f, 0x1p-9f, 0x1p-8f}};
    if constexpr (IS_SPLIT<T>) {
        rotate_qkv(test_queue(), in_parts, sums.view(), norm, places.data, ROWS);
    } else {
        check(cudaMemcpy(qkv.data, sums.stored.data, ROWS * QKV_WIDTH * sizeof(half), cudaMemcpyDeviceToDevice));
        rotate_qkv(test_queue(), half_qkv{qkv.data, false}, norm, places.data, ROWS);
    }
    for (int r = 0; r < ROWS; r++) {
        floats expected = sums.row(r), found = qkv.row(IS_SPLIT<T> ? 2 * r : r, QKV_WIDTH);
        for (int i = 0; i < 2 * HEADS; i++) {
            float *head = &expected[qkv_column(i / 2, i % 2)];
            std::ranges::copy(plain_head(head, &gain[i % 2 * HEAD_WIDTH], norm.epsilon, place[r]), head);
        }
        if (IS_SPLIT<T>) {
            const floats lows = qkv.row(2 * r + 1, QKV_WIDTH);
            for (int i = 0; i < QKV_WIDTH; i++) found[i] = (found[i] + lows[i]) * in_parts.units[i / HEAD_WIDTH % 3];
        }
        CHECK(error_of(found, expected) <= BOUND<T>, "row %d: error %g", r, error_of(found, expected));
    }
}

template <class T> void check_swiglu() {
    for (const int width : {HIDDEN, MERGER_HIDDEN}) {
        const made_sums<T> sums(2 * width, 8);
        const device_rows<T> out(ROWS, width);
        swiglu(test_queue(), out.view(), sums.view(), ROWS);
        for (int r = 0; r < ROWS; r++) {
            const floats in = sums.row(r);
            floats expected(width);
            for (int i = 0; i < width; i++)
                expected[i] = plain_swiglu(in[gate_column(i)], in[gate_column(i) + GATE_GROUP]);
            CHECK_ROW(out, r, expected);
        }
    }
}

} // namespace

#define TEST_BOTH_TYPES(name, body)                                                                                    \
    TEST(name) {                                                                                                       \
        NEED_GPU();                                                                                                    \
        body<half>();                                                                                                  \
        body<split>();                                                                                                 \
    }

TEST_BOTH_TYPES(gpu_cuts_patches_as_the_host_does, check_patches)
TEST_BOTH_TYPES(gpu_rms_norm, check_rms_norm)
TEST_BOTH_TYPES(gpu_layer_norm_and_gelu, check_layer_norm)
TEST_BOTH_TYPES(gpu_head_norm_and_rotation, check_rotation)
TEST_BOTH_TYPES(gpu_clamped_swiglu, check_swiglu)

TEST(split_rows_keep_the_range_of_float32) {
    NEED_GPU();
    floats values = noise(ROWS * OUT_WIDTH);
    for (size_t i = 0; i < values.size(); i++) values[i] = std::ldexp(values[i], 6 * int(i / OUT_WIDTH) - 100);
    const device_array<float> y(values);
    const device_rows<split> out(ROWS, OUT_WIDTH);
    narrow(test_queue(), out.view(), y.data, ROWS);
    for (int r = 0; r < ROWS; r++) {
        const double error = error_of(out.row(r, OUT_WIDTH), y.row(r, OUT_WIDTH));
        CHECK(error <= ROUNDING<float>, "row %d: error %g", r, error);
    }
}
