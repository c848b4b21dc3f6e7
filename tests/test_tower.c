// What every back end promises: bits that do not depend on the batch, the forms of output, and all types of weights.
#include "tests/towers.h"
#include "weights/stand_in.h"
#include "weights/table.h"

#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static const stage OUTPUT = {STAGE_OUTPUT, 0}, FIRST_BLOCK = {STAGE_BLOCK, 0};
static const output_form PLAIN = {0};

static size_t count_of(const embedding *result) { return (size_t)result->rows * result->columns; }

static bool same_bits(const embedding *a, const embedding *b) {
    return a->finite && b->finite && a->rows == b->rows && !memcmp(a->values, b->values, count_of(a) * sizeof(float));
}

// Ragged sizes on both sides of each back end's tiles. A GPU also gets sizes at which it may change kernels.
static int ragged_canvases(canvas *out, const tower_options *options) {
    const int cells[][2] = {{1, 1},   {5, 3},   {1, 33},  {4, 4},   {13, 11}, {3, 1},   {8, 8},  {9, 9},
                            {11, 11}, {13, 13}, {17, 17}, {23, 18}, {27, 21}, {37, 37}, {61, 45}};
    const int count = options->device == DEVICE_CPU ? 6 : sizeof cells / sizeof *cells;
    for (int i = 0; i < count; i++) out[i] = test_canvas(cells[i][0], cells[i][1], false);
    out[count] = test_canvas(3, 6, true);
    return count + 1;
}

enum { MAX_CANVASES = 16 };

static void check_any_batch(const tower_options *options, const model *weights, output_form form) {
    canvas canvases[MAX_CANVASES], reversed[MAX_CANVASES];
    const int count = ragged_canvases(canvases, options);
    for (int i = 0; i < count; i++) reversed[i] = canvases[count - 1 - i];
    tower_job *job = test_job(test_tower(options, weights));

    const embedding *packed = test_encode(job, canvases, count, OUTPUT, form);
    const embedding *backwards = test_encode(job, reversed, count, OUTPUT, form);
    const embedding *some = test_encode(job, canvases + 1, 3, OUTPUT, form);
    for (int i = 0; i < count; i++) {
        CHECK(same_bits(&packed[i], test_encode(job, &canvases[i], 1, OUTPUT, form)), "image %d differs alone", i);
        CHECK(same_bits(&packed[i], &backwards[count - 1 - i]), "image %d differs in another order", i);
        if (i < 3) CHECK(same_bits(&packed[i + 1], &some[i]), "image %d differs in a smaller batch", i + 1);
    }
}

TEST_EVERYWHERE(same_bits_in_any_batch) {
    check_any_batch(options, test_weights(2, DEFAULT_QK_GAIN), PLAIN);
    if (options->device == DEVICE_CPU) return; // it has one softmax, and pools row by row
    check_any_batch(options, test_weights(2, 6), PLAIN);
    check_any_batch(options, test_weights(2, DEFAULT_QK_GAIN), (output_form){.pool = true, .normalize = true});
}

// A race between a GPU's blocks or warps would show as a run that differs.
TEST_EVERYWHERE(same_bits_every_time) {
    const bool on_cpu = options->device == DEVICE_CPU;
    const int sides[] = {2, 8, 9, 11, 12, 13, 16, 21, 24, 33, 35}; // in cells; each takes other kernels or orders
    tower_job *job = test_job(test_tower(options, test_weights(2, DEFAULT_QK_GAIN)));
    for (int i = 0; i < (on_cpu ? 1 : 11); i++) {
        const canvas pixels = test_canvas(sides[i], sides[i], false);
        const embedding *first = test_encode(job, &pixels, 1, OUTPUT, PLAIN);
        embedding again = embedding_of(&pixels, OUTPUT, PLAIN);
        again.values = test_memory(embedding_bytes(&again));
        for (int repeat = 0; repeat < (on_cpu ? 2 : 200); repeat++) {
            failure why;
            memset(again.values, 0, embedding_bytes(&again));
            const tower_batch batch = {&pixels, &again, 1, OUTPUT, .urgent = repeat % 2};
            CHECK(tower_encode(job, &batch, &why), "%s", why.text);
            CHECK(same_bits(first, &again), "repeat %d at %d cells differs", repeat, sides[i]);
        }
    }
}

// A back end may replay the launches of an earlier batch with as many rows.
TEST_EVERYWHERE(same_bits_among_images_of_equal_area) {
    const canvas canvases[] = {test_canvas(3, 2, false), test_canvas(1, 6, false), test_canvas(6, 1, true)};
    tower_job *job = test_job(test_tower(options, test_weights(1, DEFAULT_QK_GAIN)));
    const embedding *expected = test_encode(job, canvases, 3, FIRST_BLOCK, PLAIN);
    for (int i = 0; i < 30; i++)
        CHECK(same_bits(&expected[i % 3], test_encode(job, &canvases[i % 3], 1, FIRST_BLOCK, PLAIN)), "run %d differs",
              i);
}

TEST_ON_CPU(same_bits_on_any_number_of_threads) {
    const canvas canvases[] = {test_canvas(13, 11, false), test_canvas(3, 1, false)};
    const int threads[] = {1, 2, 7};
    const embedding *results[3];
    for (int i = 0; i < 3; i++) {
        tower_options chosen = *options;
        chosen.threads = threads[i];
        results[i] =
            test_encode(test_job(test_tower(&chosen, test_weights(1, DEFAULT_QK_GAIN))), canvases, 2, OUTPUT, PLAIN);
    }
    for (int i = 1; i < 3; i++)
        CHECK(same_bits(results[0], results[i]) && same_bits(results[0] + 1, results[i] + 1), "%d threads", threads[i]);
}

typedef struct {
    tower_job *job;
    canvas pixels;
    const embedding *expected;
    bool agreed;
} rival;

static void *encode_repeatedly(void *context) {
    rival *self = context;
    failure why;
    embedding result = embedding_of(&self->pixels, FIRST_BLOCK, PLAIN);
    result.values = malloc(embedding_bytes(&result));
    self->agreed = true;
    for (int i = 0; i < 4 && self->agreed; i++) {
        const tower_batch batch = {&self->pixels, &result, 1, FIRST_BLOCK, .urgent = i % 2};
        self->agreed = tower_encode(self->job, &batch, &why) && same_bits(&result, self->expected);
    }
    free(result.values);
    return NULL;
}

TEST_EVERYWHERE(jobs_share_a_tower) {
    enum { RIVALS = 3 };
    tower *shared = test_tower(options, test_weights(1, DEFAULT_QK_GAIN));
    rival rivals[RIVALS];
    pthread_t threads[RIVALS];
    for (int i = 0; i < RIVALS; i++) {
        rivals[i] = (rival){.job = test_job(shared), .pixels = test_canvas(2 + 3 * i, 3, false)};
        rivals[i].expected = test_encode(rivals[i].job, &rivals[i].pixels, 1, FIRST_BLOCK, PLAIN);
    }
    for (int i = 0; i < RIVALS; i++) pthread_create(&threads[i], NULL, encode_repeatedly, &rivals[i]);
    for (int i = 0; i < RIVALS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < RIVALS; i++) CHECK(rivals[i].agreed, "job %d was disturbed", i);
}

static const float *plain_form(const embedding *plain, output_form form) {
    const size_t width = plain->columns, rows = form.pool ? 1 : plain->rows, pooled = form.pool ? plain->rows : 1;
    float *out = test_memory(rows * width * sizeof *out);
    for (size_t row = 0; row < rows; row++) {
        double means[OUT_WIDTH] = {0}, squares = 0;
        for (size_t i = 0; i < width; i++) {
            for (size_t j = 0; j < pooled; j++) means[i] += ((const float *)plain->values)[(row + j) * width + i];
            means[i] /= (double)pooled;
            squares += means[i] * means[i];
        }
        for (size_t i = 0; i < width; i++)
            out[row * width + i] = (float)(means[i] / (form.normalize ? sqrt(squares) : 1));
    }
    return out;
}

static void check_form(tower_job *job, const canvas canvases[2], stage stop, const embedding *plain, output_form form) {
    const embedding *wide = test_encode(job, canvases, 2, stop, (output_form){form.pool, form.normalize, TYPE_F32});
    const embedding *narrow = test_encode(job, canvases, 2, stop, form);
    for (int i = 0; i < 2; i++) {
        const size_t count = count_of(&wide[i]), bytes = values_bytes(form.type, count);
        CHECK(wide[i].rows == (form.pool ? 1 : plain[i].rows), "%d rows", wide[i].rows);
        const double error = relative_l2(wide[i].values, plain_form(&plain[i], form), count);
        CHECK(error < 1e-6, "pool %d, normalize %d: error %g", form.pool, form.normalize, error);
        void *rounded = test_memory(bytes);
        values_narrow(rounded, form.type, wide[i].values, count);
        CHECK(narrow[i].finite && !memcmp(narrow[i].values, rounded, bytes), "type %d is not rounded to nearest",
              form.type);
    }
}

TEST_EVERYWHERE(pools_normalises_and_narrows) {
    const canvas canvases[] = {test_canvas(3, 1, false), test_canvas(1, 5, false)};
    const stage stops[] = {FIRST_BLOCK, OUTPUT};
    tower_job *job = test_job(test_tower(options, test_weights(1, DEFAULT_QK_GAIN)));
    for (int i = 0; i < 2; i++) {
        const embedding *plain = test_encode(job, canvases, 2, stops[i], PLAIN);
        check_form(job, canvases, stops[i], plain, (output_form){.pool = true, .type = TYPE_F16});
        check_form(job, canvases, stops[i], plain, (output_form){.normalize = true, .type = TYPE_BF16});
        check_form(job, canvases, stops[i], plain, (output_form){true, true, TYPE_F16});
    }
}

TEST_EVERYWHERE(each_image_of_a_batch_has_its_own_form) {
    enum { COUNT = 6 };
    const output_form pooled = {true, true, TYPE_F16};
    const output_form forms[COUNT] = {PLAIN, pooled, pooled, {.type = TYPE_BF16}, {.type = TYPE_BF16}, {.pool = true}};
    tower_job *job = test_job(test_tower(options, test_weights(1, DEFAULT_QK_GAIN)));
    canvas canvases[COUNT];
    embedding results[COUNT];
    for (int i = 0; i < COUNT; i++) {
        canvases[i] = test_canvas(1 + i % 3, 2, false);
        results[i] = embedding_of(&canvases[i], OUTPUT, forms[i]);
        results[i].values = test_memory(embedding_bytes(&results[i]));
    }
    failure why;
    CHECK(tower_encode(job, &(tower_batch){canvases, results, COUNT, .stop = OUTPUT}, &why), "%s", why.text);
    for (int i = 0; i < COUNT; i++) {
        const embedding *alone = test_encode(job, &canvases[i], 1, OUTPUT, forms[i]);
        CHECK(results[i].finite && !memcmp(results[i].values, alone->values, embedding_bytes(alone)), "image %d", i);
    }
}

TEST_EVERYWHERE(values_that_are_not_finite_are_reported) {
    const canvas pixels = test_canvas(2, 2, false);
    model *large = test_copy(test_weights(1, DEFAULT_QK_GAIN)), *broken = test_copy(large);
    test_widen(&large->blocks[0].down.bias)[5] = 1e5f;
    test_widen(&broken->blocks[0].gate.bias)[5] = NAN;

    tower_job *job = test_job(test_tower(options, large));
    CHECK(test_encode(job, &pixels, 1, FIRST_BLOCK, PLAIN)->finite, "1e5 is finite in float32");
    CHECK(!test_encode(job, &pixels, 1, FIRST_BLOCK, (output_form){.type = TYPE_F16})->finite, "1e5 overflows FP16");

    job = test_job(test_tower(options, broken));
    CHECK(!test_encode(job, &pixels, 1, OUTPUT, PLAIN)->finite, "the clamp swallowed a NaN");
}

TEST_EVERYWHERE(equal_weights_of_any_type_give_equal_bits) {
    const value_type types[] = {TYPE_Q8_0, TYPE_F16, TYPE_F32, TYPE_Q8_0, TYPE_BF16};
    model *mixed = test_copy(test_weights(1, DEFAULT_QK_GAIN)), *plain = test_copy(mixed);
    for (int i = 0; i < table_count(1); i++) {
        const table_entry *entry = &table_entries()[i];
        tensor *target = (tensor *)table_tensor(mixed, entry), *same = (tensor *)table_tensor(plain, entry);
        if (entry->rows == MERGER_HIDDEN) continue; // the largest would add time, and no new case
        test_convert(target, types[i % 5] == TYPE_Q8_0 && entry->shape.rank != 2 ? TYPE_F16 : types[i % 5]);
        *same = *target;
        test_widen(same);
    }
    const canvas pixels = test_canvas(3, 2, false);
    CHECK(same_bits(test_encode(test_job(test_tower(options, mixed)), &pixels, 1, OUTPUT, PLAIN),
                    test_encode(test_job(test_tower(options, plain)), &pixels, 1, OUTPUT, PLAIN)),
          "they differ");
}
