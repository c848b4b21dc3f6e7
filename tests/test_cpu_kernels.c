// Each CPU kernel against a plain reference in doubles, on a batch of ragged sizes.
#include "kernels/cpu/attention.h"
#include "kernels/cpu/blas.h"
#include "kernels/cpu/exponential.h"
#include "kernels/cpu/product.h"
#include "kernels/cpu/rows.h"
#include "tests/towers.h"

#include <float.h>
#include <math.h>

// One cell, less than a tile, just over a block of keys and one of queries, and just over a product's tile.
static const packed_image images[] = {{.rows = 4},
                                      {.first_row = 4, .rows = 60},
                                      {.first_row = 64, .rows = 100},
                                      {.first_row = 164, .rows = 132},
                                      {.first_row = 296, .rows = 516}};
enum { IMAGES = 5, ROWS = 812, THREADS = 3 };
static const packed_batch batch = {images, IMAGES, ROWS, false, false};

// Some dozen roundings of float32.
static const double ROUNDING = 16 * FLT_EPSILON;

static float *normal_values(size_t count, double deviation) {
    float *values = test_memory(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = (float)(deviation * random_normal());
    return values;
}

static tensor normal_tensor(int rows, int columns, double deviation) {
    return (tensor){normal_values((size_t)rows * columns, deviation), TYPE_F32, rows, columns};
}

static affine normal_layer(int outputs, int inputs, double deviation) {
    return (affine){normal_tensor(outputs, inputs, deviation / sqrt(inputs)), normal_tensor(1, outputs, 1)};
}

static row_set all_rows(int patches_per_row) {
    failure why;
    if (!blas_load(&why)) test_fail(__FILE__, __LINE__, "%s", why.text);
    team *crew = test_memory(sizeof *crew);
    *crew = (team){THREADS, test_memory(sizeof(float) * THREADS * SCRATCH_FLOATS)};
    return (row_set){crew, &batch, patches_per_row};
}

static double dot(const float *a, const float *b, size_t count) {
    double sum = 0;
    for (size_t i = 0; i < count; i++) sum += (double)a[i] * b[i];
    return sum;
}

static float *plain_product(const float *in, const affine *layer, size_t rows) {
    const size_t outputs = layer->weight.rows, inputs = layer->weight.columns;
    const float *weight = layer->weight.data, *bias = layer->bias.data;
    float *out = test_memory(rows * outputs * sizeof *out);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < outputs; i++)
            out[row * outputs + i] =
                (float)(dot(in + row * inputs, weight + i * inputs, inputs) + (bias ? bias[i] : 0));
    return out;
}

static void check_rows(const float *found, const float *expected, size_t rows, size_t width, double bound) {
    for (size_t row = 0; row < rows; row++) {
        const double error = relative_l2(found + row * width, expected + row * width, width);
        CHECK(error <= bound, "row %zu has an error of %g", row, error);
    }
}

TEST(exponential_is_within_two_ulp) {
    for (int i = -600000; i <= 600000; i++) {
        const float x = (float)i * 1e-4f;
        CHECK(fabs(exponential(x) / exp((double)x) - 1) <= 2 * FLT_EPSILON, "at %g", x);
    }
    CHECK(exponential(-INFINITY) < 1e-26 && isfinite(exponential(INFINITY)) && isnan(exponential(NAN)), "at the ends");
}

TEST_ON_CPU(product_stores_and_adds) {
    enum { OUTPUTS = 256 };
    (void)options;
    for (int patches_per_row = 1; patches_per_row <= CELL_PATCHES; patches_per_row *= CELL_PATCHES) {
        const size_t rows = ROWS / patches_per_row;
        affine layer = normal_layer(OUTPUTS, PATCH_VALUES, 1); // the last panel is ragged
        if (patches_per_row > 1) layer.bias.data = NULL;
        const float *in = normal_values(rows * PATCH_VALUES, 1);
        float *out = normal_values(rows * OUTPUTS, 1), *expected = plain_product(in, &layer, rows);
        cpu_project(out, in, &layer, all_rows(patches_per_row));
        check_rows(out, expected, rows, OUTPUTS, ROUNDING);

        for (size_t i = 0; i < rows * OUTPUTS; i++) expected[i] += out[i] = random_normal();
        cpu_project_and_add(out, in, &layer, all_rows(patches_per_row));
        check_rows(out, expected, rows, OUTPUTS, ROUNDING);
    }
}

TEST_ON_CPU(gated_product_clamps) {
    enum { OUTPUTS = 256, INPUTS = 96 };
    (void)options;
    const affine gate = normal_layer(OUTPUTS, INPUTS, 8), up = normal_layer(OUTPUTS, INPUTS, 8); // a tenth is over 10
    const float *in = normal_values(ROWS * INPUTS, 1), *ups = plain_product(in, &up, ROWS);
    float *out = normal_values(ROWS * OUTPUTS, 1), *expected = plain_product(in, &gate, ROWS);
    for (size_t i = 0; i < ROWS * OUTPUTS; i++) {
        const double g = fmin(expected[i], 10);
        expected[i] = (float)(g / (1 + exp(-g)) * fmax(-10, fmin(ups[i], 10)));
    }
    cpu_project_gated(out, in, &gate, &up, all_rows(1));
    check_rows(out, expected, ROWS, OUTPUTS, ROUNDING);
}

static void plain_rotation(float *out, const float *in, const float *gain, patch_place place) {
    const double scale = 1 / sqrt(dot(in, in, 64) / 64 + 1e-5);
    for (int i = 0; i < 32; i++) {
        const double angle = (i < 16 ? place.row : place.column) * pow(10000, -(i % 16) / 16.);
        const double a = in[i] * scale * gain[i], b = in[i + 32] * scale * gain[i + 32];
        out[i] = (float)(a * cos(angle) - b * sin(angle));
        out[i + 32] = (float)(b * cos(angle) + a * sin(angle));
    }
}

TEST_ON_CPU(qkv_is_normed_and_rotated) {
    enum { INPUTS = 32 };
    (void)options;
    const block_weights block = {.qkv = normal_layer(3 * WIDTH, INPUTS, 1),
                                 .q_norm = normal_tensor(1, HEAD_WIDTH, 1),
                                 .k_norm = normal_tensor(1, HEAD_WIDTH, 1)};
    const float *in = normal_values(ROWS * INPUTS, 1), *sums = plain_product(in, &block.qkv, ROWS);
    float *turns = normal_values(ROWS * HEAD_WIDTH, 1);
    float *out = normal_values(ROWS * 3 * WIDTH, 1), *expected = normal_values(ROWS * 3 * WIDTH, 1);
    for (int row = 0; row < ROWS; row++) {
        const patch_place place = {row % 7, row % 11};
        row_turns(turns + row * HEAD_WIDTH, place);
        for (int head = 0; head < 3 * HEADS; head++) {
            const float *from = sums + row * 3 * WIDTH + head * HEAD_WIDTH;
            float *to = expected + (head * ROWS + row) * HEAD_WIDTH;
            memcpy(to, from, HEAD_WIDTH * sizeof *to);
            if (head < 2 * HEADS) plain_rotation(to, from, (head < HEADS ? block.q_norm : block.k_norm).data, place);
        }
    }
    cpu_project_qkv(out, in, turns, &block, all_rows(1));
    check_rows(out, expected, 3 * HEADS * ROWS, HEAD_WIDTH, ROUNDING);
}

static void plain_attention(float *out, const float *query, const float *keys, const float *values, int rows) {
    double scores[ROWS], sums[HEAD_WIDTH] = {0}, maximum = -INFINITY, total = 0;
    for (int j = 0; j < rows; j++)
        maximum = fmax(maximum, scores[j] = dot(query, keys + j * HEAD_WIDTH, HEAD_WIDTH) / 8);
    for (int j = 0; j < rows; j++) {
        const double weight = exp(scores[j] - maximum);
        total += weight;
        for (int i = 0; i < HEAD_WIDTH; i++) sums[i] += weight * values[j * HEAD_WIDTH + i];
    }
    for (int i = 0; i < HEAD_WIDTH; i++) out[i] = (float)(sums[i] / total);
}

TEST_ON_CPU(attention_stays_within_each_image) {
    (void)options;
    // At a gain of 8 the scores reach the hundreds, and so does the effect of rounding them.
    for (int gain = 1; gain <= 8; gain *= 8) {
        const float *qkv = normal_values(3 * ROWS * WIDTH, gain);
        float *out = normal_values(ROWS * WIDTH, 1), *expected = normal_values(ROWS * WIDTH, 1);
        for (const packed_image *image = images; image < images + IMAGES; image++)
            for (int head = 0; head < HEADS; head++) {
                const float *q = qkv + (head * ROWS + image->first_row) * HEAD_WIDTH;
                for (int row = 0; row < image->rows; row++)
                    plain_attention(expected + (image->first_row + row) * WIDTH + head * HEAD_WIDTH,
                                    q + row * HEAD_WIDTH, q + ROWS * WIDTH, q + 2 * ROWS * WIDTH, image->rows);
            }
        cpu_attend(out, qkv, &batch, all_rows(1).crew);
        check_rows(out, expected, ROWS, WIDTH, ROUNDING * gain * gain);
    }
}

TEST_ON_CPU(norms_hold_at_any_scale) {
    enum { COUNT = 1040 };
    (void)options;
    const float *gain = normal_values(COUNT, 1), *bias = normal_values(COUNT, 1);
    const double scales[] = {1e-3, 1, 1e25}; // where epsilon matters, and where squares overflow float32
    for (int s = 0; s < 3; s++) {
        float *in = normal_values(COUNT, scales[s]), out[COUNT], expected[COUNT];
        double mean = 0;
        for (int i = 0; i < COUNT; i++) mean += (in[i] += (float)scales[s]) / (double)COUNT;
        const double square = dot(in, in, COUNT) / COUNT;
        for (int i = 0; i < COUNT; i++) expected[i] = (float)(in[i] / sqrt(square + 1e-5) * gain[i]);
        row_rms_norm(out, in, gain, COUNT);
        check_rows(out, expected, 1, COUNT, ROUNDING);

        for (int i = 0; i < COUNT; i++) {
            const double x = (in[i] - mean) / sqrt(square - mean * mean + 1e-5) * gain[i] + bias[i];
            expected[i] = (float)(x * erfc(-x / sqrt(2)) / 2);
        }
        row_layer_norm_gelu(in, gain, bias, COUNT);
        check_rows(in, expected, 1, COUNT, ROUNDING);
    }
}

TEST(a_row_of_zeros_is_not_normalised) {
    float zeros[WIDTH] = {0};
    row_normalize(zeros, WIDTH);
    CHECK(dot(zeros, zeros, WIDTH) == 0, "it changed");
}
