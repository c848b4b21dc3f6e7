// The GPU's kernels that work row by row, each against its formula.
#include "kernels/cuda/launchers.cuh"
#include "tests/gpu.cuh"
extern "C" {
#include "kernels/cpu/patches.h"
}

namespace {

constexpr int ROWS = 36;

// One rounding to T, after a few steps in float32.
template <class T> constexpr double BOUND = ROUNDING<T> + 16 * ROUNDING<float>;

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
    const device_array<T> patches(rows * PATCH_VALUES);
    const device_array<row_place> places(rows);
    cut_patches(test_queue(), patches.data, places.data, {sent.data, table.data, nullptr, 3, 0, 0, 0, rows});

    for (const device_image &image : images) {
        const canvas source = {{&pixels[image.frames[0]], &pixels[image.frames[1]]},
                               image.width,
                               image.rows * PATCH * PATCH / image.width};
        floats expected(image.rows * PATCH_VALUES);
        canvas_to_patches(expected.data(), &source);
        for (float &value : expected) value = T(value);
        CHECK(patches.read(image.first_row * PATCH_VALUES, expected.size()) == expected, "the image at row %d differs",
              image.first_row);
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
    const device_array<T> out(values.size());
    rms_norm(test_queue(), out.data, x.data, gains.data, ROWS);
    for (int r = 0; r < ROWS; r++) CHECK_ROW(out, r, plain_rms_norm(x.row(r, WIDTH), gain.data()));
}

template <class T> void check_layer_norm() {
    const floats gain = noise(OUT_WIDTH, 0.3f, 1), bias = noise(OUT_WIDTH, 0.3f);
    const device_array<float> y(noise(ROWS * OUT_WIDTH, 3, 2)), gains(gain), biases(bias);
    const device_array<T> out(y.count), narrowed(y.count);
    layer_norm_gelu(test_queue(), out.data, y.data, gains.data, biases.data, ROWS);
    narrow(test_queue(), narrowed.data, y.data, ROWS);
    for (int r = 0; r < ROWS; r++) {
        floats values = y.row(r, OUT_WIDTH);
        CHECK_ROW(narrowed, r, values);
        double mean = 0;
        for (double value : values) mean += value / values.size();
        for (float &value : values) value = float(value - mean);
        values = plain_rms_norm(values, gain.data());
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
    const device_array<float> sums(noise(ROWS * QKV_WIDTH, 3)), gains(gain);
    const device_array<row_place> places(place);
    const device_array<T> qkv(sums.count);
    rotate_qkv(test_queue(), qkv.data, sums.data, gains.data, places.data, ROWS);
    for (int r = 0; r < ROWS; r++) {
        floats values = sums.row(r, QKV_WIDTH);
        for (int i = 0; i < 2 * HEADS; i++) {
            float *head = &values[qkv_column(i / 2, i % 2)];
            const floats turned = plain_head(head, &gain[i % 2 * HEAD_WIDTH], place[r]);
            std::copy(turned.begin(), turned.end(), head);
        }
        CHECK_ROW(qkv, r, values);
    }
}

template <class T> void check_swiglu() {
    for (const int width : {HIDDEN, MERGER_HIDDEN}) {
        const floats bias = noise(2 * width);
        const device_array<float> biases(bias);
        const device_array<T> sums(noise(ROWS * 2 * width, 8)), out(ROWS * width);
        swiglu(test_queue(), out.data, sums.data, biases.data, ROWS, width);
        for (int r = 0; r < ROWS; r++) {
            const floats in = sums.row(r, 2 * width);
            floats expected(width);
            for (int i = 0; i < width; i++) {
                const int gate = gate_column(i), up = gate + GATE_GROUP;
                expected[i] = plain_swiglu(in[gate] + bias[gate], in[up] + bias[up]);
            }
            CHECK_ROW(out, r, expected);
        }
    }
}

} // namespace

#define TEST_BOTH_TYPES(name, body)                                                                                    \
    TEST(name) {                                                                                                       \
        NEED_GPU();                                                                                                    \
        body<half>(), body<float>();                                                                                   \
    }

TEST_BOTH_TYPES(gpu_cuts_patches_as_the_host_does, check_patches)
TEST_BOTH_TYPES(gpu_rms_norm, check_rms_norm)
TEST_BOTH_TYPES(gpu_layer_norm_and_gelu, check_layer_norm)
TEST_BOTH_TYPES(gpu_head_norm_and_rotation, check_rotation)
TEST_BOTH_TYPES(gpu_clamped_swiglu, check_swiglu)
