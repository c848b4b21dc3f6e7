// Exact precision on the GPU has float32's range and accuracy, on weights that 16 bits cannot bear. The reference is
// the CPU back end, which computes in plain float32.
#include "tests/towers.h"
#include "weights/stand_in.h"
#include "weights/table.h"

#include <stdio.h>
#include <string.h>

static const tower_options CPU = {.device = DEVICE_CPU, .arithmetic = PRECISION_EXACT, .kernels = KERNELS_FASTEST};
static const tower_options FASTEST_IN_HALVES = {.device = DEVICE_CUDA, .arithmetic = PRECISION_HALF};
static const tower_options PORTABLE_IN_HALVES = {
    .device = DEVICE_CUDA, .arithmetic = PRECISION_HALF, .kernels = KERNELS_PORTABLE};
static const stage OUTPUT = {STAGE_OUTPUT, 0};
static const output_form PLAIN = {0};
static const double BOUND = 1.5e-5, HALF_BOUND = 3e-3;
enum { DEPTH = 2 };

static size_t count_of(const embedding *result) { return (size_t)result->rows * result->columns; }

static void scale_some(tensor *target, int first, int count, float factor, value_type type) {
    float *values = test_widen(target);
    for (int i = first; i < first + count; i++) values[i] *= factor;
    test_convert(target, type);
}

static void scale(tensor *target, float factor, value_type type) {
    scale_some(target, 0, target->rows * target->columns, factor, type);
}

static void scale_affine(affine *linear, float factor, value_type type) {
    scale(&linear->weight, factor, type);
    scale(&linear->bias, factor, type);
}

static model *stand_in(double qk_gain) { return test_copy(test_weights(DEPTH, qk_gain)); }

static model *with_residual_times(float factor, value_type type) {
    model *weights = stand_in(DEFAULT_QK_GAIN);
    scale_affine(&weights->patch, factor, type);
    for (int i = 0; i < DEPTH; i++) {
        scale_affine(&weights->blocks[i].projection, factor, type);
        scale_affine(&weights->blocks[i].down, factor, type);
    }
    return weights;
}

// The projection undoes it.
static model *with_v_times(float factor) {
    model *weights = stand_in(DEFAULT_QK_GAIN);
    block_weights *block = &weights->blocks[0];
    scale_some(&block->qkv.weight, 2 * WIDTH * WIDTH, WIDTH * WIDTH, factor, TYPE_BF16);
    scale_some(&block->qkv.bias, 2 * WIDTH, WIDTH, factor, TYPE_BF16);
    scale(&block->projection.weight, 1 / factor, TYPE_BF16);
    return weights;
}

static void check_against_cpu(const tower_options *options, const char *name, const model *weights, double bound) {
    const canvas pixels = test_canvas(7, 5, false);
    const embedding *found = test_encode(test_job(test_tower(options, weights)), &pixels, 1, OUTPUT, PLAIN);
    const embedding *expected = test_encode(test_job(test_tower(&CPU, weights)), &pixels, 1, OUTPUT, PLAIN);
    const double error = relative_l2(found->values, expected->values, count_of(found));
    printf("  %-28s %.2g\n", name, error);
    CHECK(error <= bound, "that is over the bound of %g", bound);
}

TEST_ON_GPU(exact_at_any_size_of_residual, PRECISION_EXACT) {
    check_against_cpu(options, "residuals of 1e5", with_residual_times(1e5f, TYPE_BF16), BOUND);
    check_against_cpu(options, "residuals of 1e-4", with_residual_times(1e-4f, TYPE_BF16), BOUND);
    check_against_cpu(options, "residuals of 1e12", with_residual_times(1e12f, TYPE_F32), BOUND);
}

TEST_ON_GPU(exact_at_any_size_of_branch, PRECISION_EXACT) {
    check_against_cpu(options, "v of 1e10", with_v_times(1e10f), BOUND);
    check_against_cpu(options, "v of 1e-10", with_v_times(1e-10f), BOUND);
    model *faint = stand_in(DEFAULT_QK_GAIN);
    scale_affine(&faint->blocks[0].gate, 1e-6f, TYPE_BF16);
    scale_affine(&faint->blocks[0].up, 1e-6f, TYPE_BF16);
    scale(&faint->blocks[0].down.weight, 1e12f, TYPE_BF16);
    check_against_cpu(options, "hidden values of 1e-12", faint, BOUND);
}

TEST_ON_GPU(exact_with_scores_in_the_hundreds, PRECISION_EXACT) {
    check_against_cpu(options, "gains of 6", stand_in(6), BOUND);
}

// A wrong epsilon in a block moves the output by over 0.03. In the final norm it is about 1e-4, as the merger norms
// again, so only the exact run shows that; the paths share that kernel and its weights.
TEST_ON_GPU(each_norm_takes_its_own_epsilon, PRECISION_EXACT) {
    model *weights = stand_in(DEFAULT_QK_GAIN);
    weights->block_epsilon = 1;
    weights->rms_epsilon = 0.25f;
    check_against_cpu(options, "exact", weights, BOUND);
    check_against_cpu(&FASTEST_IN_HALVES, "16 bits", weights, HALF_BOUND);
    check_against_cpu(&PORTABLE_IN_HALVES, "16 bits, portable", weights, HALF_BOUND);
}

// Scaled by a factor that fills the low bits.
static model *with_matrices_in(value_type type) {
    model *weights = stand_in(DEFAULT_QK_GAIN);
    for (int i = 0; i < table_count(DEPTH); i++) {
        const table_entry *entry = &table_entries()[i];
        if (entry->shape.rank == 1) continue;
        scale((tensor *)table_tensor(weights, entry), 1.2345678f, entry->columns % Q8_VALUES ? TYPE_F32 : type);
    }
    return weights;
}

TEST_ON_GPU(exact_with_weights_of_more_than_16_bits, PRECISION_EXACT) {
    check_against_cpu(options, "F32", with_matrices_in(TYPE_F32), BOUND);
    check_against_cpu(options, "Q8_0", with_matrices_in(TYPE_Q8_0), BOUND);
}

static bool same_bits(const embedding *a, const embedding *b) {
    return !memcmp(a->values, b->values, count_of(a) * sizeof(float));
}

// Channel 0 is the difference of two pixels, which v's weights take past FP16's limit. Flat colour has none.
static model *overflowing_on_noise(void) {
    model *weights = stand_in(DEFAULT_QK_GAIN);
    float *patch = test_widen(&weights->patch.weight);
    memset(patch, 0, PATCH_VALUES * sizeof *patch);
    patch[0] = 8;
    patch[1] = -8;
    test_widen(&weights->patch.bias)[0] = 0;
    test_widen(&weights->blocks[0].qkv.weight)[2 * WIDTH * WIDTH] = 6e4f;
    return weights;
}

static void check_redo(const tower_options *options) {
    const model *weights = overflowing_on_noise();
    canvas canvases[] = {test_canvas(3, 2, false), test_canvas(2, 2, false), test_canvas(4, 1, false)};
    memset((uint8_t *)canvases[1].frames[0], 100, (size_t)canvases[1].width * canvases[1].height * 3);
    tower_job *job = test_job(test_tower(options, weights));
    const tower_options in_float32 = {.device = DEVICE_CUDA, .arithmetic = PRECISION_EXACT, .kernels = KERNELS_FASTEST};
    const embedding *exact = test_encode(test_job(test_tower(&in_float32, weights)), canvases, 3, OUTPUT, PLAIN);

    const embedding *found = test_encode(job, canvases, 3, OUTPUT, PLAIN);
    for (int i = 0; i < 3; i++) {
        CHECK(found[i].finite && !exact[i].redone, "image %d is not finite", i);
        CHECK(found[i].redone == (i != 1), "image %d: redone is %d", i, found[i].redone);
        CHECK(same_bits(&found[i], &exact[i]) == found[i].redone, "image %d has the other precision's bits", i);
        CHECK(same_bits(&found[i], test_encode(job, &canvases[i], 1, OUTPUT, PLAIN)), "image %d differs alone", i);
    }
}

TEST_ON_GPU(only_images_that_overflow_are_redone, PRECISION_HALF) {
    check_redo(options);
    check_redo(&PORTABLE_IN_HALVES);
}
