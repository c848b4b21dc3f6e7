// Each CPU kernel against a plain reference in doubles, in every instruction set that this processor can run.
#include "kernels/cpu/backend.h"
#include "kernels/cpu/operands.h"
#include "kernels/cpu/results.h"
#include "kernels/cpu/rows.h"
#include "tests/emulated_amx.h"
#include "tests/towers.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

// An odd number of panels, and more than one task takes.
enum { PANELS = 35, ROWS = PANELS * LANES, THREADS = 3 };

// Some dozen roundings of float32, and one of BF16 at its worst.
static const double ROUNDING = 16 * FLT_EPSILON, BF16_ROUNDING = 0x1p-8;

static void on_each_isa(void (*test)(const team *cores)) {
    const isa *all[MAX_ISAS + 2] = {emulated_amx(PRECISION_HALF), emulated_amx(PRECISION_EXACT)};
    isa_list(all + 2);
    failure why;
    team cores = {.workers = pool_open(THREADS, &why), .threads = THREADS};
    CHECK(cores.workers, "%s", why.text);
    for (const isa **next = all[0] ? all : all + 2; *next; next++) {
        const size_t bytes = sizeof(line) * THREADS * SCRATCH_LINES;
        cores.kernels = *next;
        cores.scratch = memset(test_memory(bytes), 0xff, bytes); // NaN shows whatever is read before it is written
        test(&cores);
        test_release();
    }
    pool_close(cores.workers);
}

#define TEST_EACH_ISA(name)                                                                                            \
    static void name##_with(const team *cores);                                                                        \
    TEST(name) { on_each_isa(name##_with); }                                                                           \
    static void name##_with(const team *cores)

static bool is_half(const team *cores) { return cores->kernels->arithmetic == PRECISION_HALF; }

static float *normal_values(size_t count, double deviation) {
    float *values = test_memory(count * sizeof *values);
    for (size_t i = 0; i < count; i++) values[i] = (float)(deviation * random_normal());
    return values;
}

// In half precision these are rounded beforehand, so that the bounds can stay those of float32.
static float *operand_values(const team *cores, size_t count, double deviation) {
    float *values = normal_values(count, deviation);
    for (size_t i = 0; i < count && is_half(cores); i++) {
        uint16_t rounded;
        values_narrow(&rounded, TYPE_BF16, &values[i], 1);
        values_widen(&values[i], &rounded, TYPE_BF16, 1);
    }
    return values;
}

static tensor normal_vector(int count) { return (tensor){normal_values(count, 1), TYPE_F32, 1, count}; }

static affine normal_layer(const team *cores, int outputs, int inputs, double deviation) {
    const float *weights = operand_values(cores, (size_t)outputs * inputs, deviation / sqrt(inputs));
    return (affine){{weights, TYPE_F32, outputs, inputs}, normal_vector(outputs)};
}

static line *unwritten_lines(size_t count) {
    return memset(test_memory(count * sizeof(line)), 0xff, count * sizeof(line));
}

static line *to_panels(const float *rows, size_t panels, int width) {
    line *out = unwritten_lines(panels * width);
    for (size_t i = 0; i < panels; i++) panel_from_rows(out + i * width, rows + i * LANES * width, width);
    return out;
}

static float *from_panels(const line *in, size_t panels, size_t width) {
    float *rows = normal_values(panels * LANES * width, 1);
    for (size_t row = 0; row < panels * LANES; row++)
        for (size_t i = 0; i < width; i++) rows[row * width + i] = in[row / LANES * width + i].lanes[row % LANES];
    return rows;
}

static product_input to_packed(const team *cores, const float *rows, size_t panels, int width) {
    const int padded = whole_steps(cores->kernels, width);
    line *out = unwritten_lines(panels * packed_lines(cores->kernels, width));
    line *floats = test_memory(padded * sizeof *floats);
    for (size_t i = 0; i < panels; i++) {
        panel_from_rows(floats, rows + i * LANES * width, width);
        cores->kernels->pack_panel(out + i * packed_lines(cores->kernels, width), floats, padded, 0);
    }
    return (product_input){cores, out, (int)panels, NULL};
}

// Follows the description in layout.h.
static float *from_packed(const team *cores, const line *in, size_t panels, size_t width) {
    const size_t step = cores->kernels->step_values, parts = cores->kernels->parts, in_a_word = step / LANES;
    float *rows = test_memory(panels * LANES * width * sizeof *rows);
    for (size_t row = 0; row < panels * LANES; row++)
        for (size_t i = 0; i < width; i++)
            for (size_t part = parts; part-- > 0;) {
                const size_t index = ((row / LANES * width + i) / step * parts + part) * LANES + i % step / in_a_word;
                const char *word = (const char *)&in[index].lanes[row % LANES];
                float value;
                values_widen(&value, word + i % in_a_word * 2, in_a_word == 1 ? TYPE_F32 : TYPE_BF16, 1);
                rows[row * width + i] += value;
            }
    return rows;
}

static double dot(const float *a, const float *b, size_t count) {
    double sum = 0;
#pragma omp simd reduction(+ : sum)
    for (size_t i = 0; i < count; i++) sum += (double)a[i] * b[i];
    return sum;
}

static float *plain_product(const float *in, affine layer, size_t rows) {
    const size_t outputs = layer.weight.rows, inputs = layer.weight.columns;
    const float *weight = test_widen(&layer.weight), *bias = layer.bias.data;
    float *out = test_memory(rows * outputs * sizeof *out);
    for (size_t row = 0; row < rows; row++)
        for (size_t i = 0; i < outputs; i++)
            out[row * outputs + i] =
                (float)(dot(in + row * inputs, weight + i * inputs, inputs) + (bias ? bias[i] : 0));
    return out;
}

static void check_rows(const team *cores, const float *found, const float *expected, size_t rows, size_t width,
                       double bound) {
    for (size_t row = 0; row < rows; row++) {
        const double error = relative_l2(found + row * width, expected + row * width, width);
        CHECK(error <= bound, "%s, %s: row %zu has an error of %g", cores->kernels->name,
              is_half(cores) ? "half" : "exact", row, error);
    }
}

TEST_EACH_ISA(packing_keeps_every_bit_or_rounds_to_nearest) {
    float *values = normal_values(LANES * STRIP, 1);
    for (int i = 0; i < LANES * STRIP; i++) values[i] = ldexpf(values[i], i % 160 - 60);
    const float *found = from_packed(cores, to_packed(cores, values, 1, STRIP).lines, 1, STRIP);
    if (is_half(cores)) {
        uint16_t rounded[LANES * STRIP];
        values_narrow(rounded, TYPE_BF16, values, LANES * STRIP);
        values_widen(values, rounded, TYPE_BF16, LANES * STRIP);
    }
    check_rows(cores, found, values, LANES * STRIP, 1, 0);
}

// The weights are floats at first, which AMX must split too. The last slice ends in the middle of a step.
TEST_EACH_ISA(product_stores_and_adds) {
    enum { OUTPUTS = 2 * STRIP };
    affine layer = normal_layer(cores, OUTPUTS, PATCH_VALUES, 1);
    const float *rows = operand_values(cores, ROWS * PATCH_VALUES, 1);
    const product_input in = to_packed(cores, rows, PANELS, PATCH_VALUES);
    line *out = unwritten_lines(PANELS * OUTPUTS);
    cpu_project(out, in, &layer);
    const float *stored = from_panels(out, PANELS, OUTPUTS);
    check_rows(cores, stored, plain_product(rows, layer, ROWS), ROWS, OUTPUTS, ROUNDING);

    layer.bias.data = NULL;
    test_convert(&layer.weight, TYPE_BF16);
    float *expected = plain_product(rows, layer, ROWS);
    for (size_t i = 0; i < ROWS * OUTPUTS; i++) expected[i] += stored[i];
    cpu_project_and_add(out, in, &layer);
    check_rows(cores, from_panels(out, PANELS, OUTPUTS), expected, ROWS, OUTPUTS, ROUNDING);
}

// Weights whose strips need three parts, one, and three for a single feature.
TEST_EACH_ISA(product_takes_weights_of_mixed_length) {
    enum { OUTPUTS = 3 * STRIP, INPUTS = 64 };
    const affine layer = normal_layer(cores, OUTPUTS, INPUTS, 1);
    float *weights = (float *)layer.weight.data;
    for (int i = STRIP * INPUTS; i < OUTPUTS * INPUTS; i++)
        if (i / INPUTS != 2 * STRIP + LANES) weights[i] = roundf(weights[i] * 64) / 64;
    const float *rows = operand_values(cores, LANES * INPUTS, 1);
    line *out = unwritten_lines(OUTPUTS);
    cpu_project(out, to_packed(cores, rows, 1, INPUTS), &layer);
    check_rows(cores, from_panels(out, 1, OUTPUTS), plain_product(rows, layer, LANES), LANES, OUTPUTS, ROUNDING);
}

// All rows but two are within a thousandth of the first. One of those is unrelated, and the other far smaller.
TEST_EACH_ISA(rows_near_the_leader_lose_little_to_rounding) {
    enum { INPUTS = OUT_WIDTH, UNRELATED = 5, SMALL = 9 };
    if (!is_half(cores)) return;
    const affine layer = normal_layer(cores, STRIP, INPUTS, 1);
    float *rows = normal_values(LANES * INPUTS, 1);
    for (int i = INPUTS; i < LANES * INPUTS; i++)
        if (i / INPUTS != UNRELATED) rows[i] = (rows[i % INPUTS] + rows[i] / 1000) / (i / INPUTS == SMALL ? 30 : 1);
    row_mask followers;
    const packed_room room = {unwritten_lines(packed_lines(cores->kernels, INPUTS)), &followers};
    line *out = unwritten_lines(STRIP);
    cpu_project(out, cpu_pack_tokens(room, cores, (activations){to_panels(rows, 1, INPUTS), 1}, NULL), &layer);
    CHECK(followers == (row_mask) ~(1 | 1 << UNRELATED | 1 << SMALL), "the followers are %#x", followers);
    const float *found = from_panels(out, 1, STRIP), *expected = plain_product(rows, layer, LANES);
    for (int row = 0; row < LANES; row++)
        check_rows(cores, found + row * STRIP, expected + row * STRIP, 1, STRIP,
                   followers >> row & 1 ? BF16_ROUNDING / 100 : BF16_ROUNDING);
}

TEST_EACH_ISA(gated_product_clamps) {
    enum { OUTPUTS = 256, INPUTS = 96 };
    affine gate = normal_layer(cores, OUTPUTS, INPUTS, 8), up = normal_layer(cores, OUTPUTS, INPUTS, 8);
    test_convert(&gate.weight, TYPE_BF16); // so that a strip has two types
    ((float *)gate.bias.data)[3] = -1e4f;  // and a tenth of the sums is over 10
    const float *rows = operand_values(cores, ROWS * INPUTS, 1), *ups = plain_product(rows, up, ROWS);
    float *expected = plain_product(rows, gate, ROWS);
    for (size_t i = 0; i < ROWS * OUTPUTS; i++) {
        const double g = fmin(expected[i], 10);
        expected[i] = (float)(g / (1 + exp(-g)) * fmax(-10, fmin(ups[i], 10)));
    }
    line *out = unwritten_lines(PANELS * packed_lines(cores->kernels, OUTPUTS));
    cpu_project_gated(out, to_packed(cores, rows, PANELS, INPUTS), &gate, &up);
    check_rows(cores, from_packed(cores, out, PANELS, OUTPUTS), expected, ROWS, OUTPUTS,
               is_half(cores) ? BF16_ROUNDING : ROUNDING);
}

// The total shows 2^x before it is rounded to BF16.
TEST_EACH_ISA(softmax_raises_two_to_each_score) {
    line scores[CELL_PATCHES], weights[LANES * MAX_PARTS];
    for (int start = 0; start < 80000; start += LANES) {
        running_softmax state = {0};
        for (int lane = 0; lane < LANES; lane++) {
            scores[0].lanes[lane] = scores[1].lanes[lane] = -1e-3f * (float)(start + lane);
            scores[2].lanes[lane] = scores[3].lanes[lane] = -INFINITY;
        }
        cores->kernels->pack_softmax(weights, scores, CELL_PATCHES, &state); // the maximum so far is 0
        for (int lane = 0; lane < LANES; lane++) {
            const double expected = 2 * exp2((double)scores[0].lanes[lane]), found = state.total.lanes[lane];
            CHECK(fabs(found - expected) <= expected * (is_half(cores) ? 1e-4 : 2 * FLT_EPSILON) + 0x1p-84, "%s: at %g",
                  cores->kernels->name, scores[0].lanes[lane]);
        }
    }
}

// One cell, and sizes just over a panel, a step, a strip of keys, a block of keys and a span of queries.
static const packed_image IMAGES[] = {{.rows = 4},  {.rows = 20}, {.rows = 36},
                                      {.rows = 68}, {.rows = 48}, {.rows = 276}};
static const packed_batch BATCH = {.images = IMAGES, .count = 6, .rows = 452};

static attention_inputs unwritten_heads(const team *cores, const packed_batch *batch) {
    panel_map *map = test_memory(sizeof *map);
    *map = panel_map_of(batch, test_memory(panel_map_bytes(batch)));
    return (attention_inputs){cores, map, unwritten_lines(attention_lines(cores->kernels, map)), NULL, false};
}

// One head of one row of qkv [rows, 3 * WIDTH].
static void plain_attention(float *out, const float *query, const float *first_key, size_t keys) {
    double scores[ROWS], sums[HEAD_WIDTH] = {0}, maximum = -INFINITY, total = 0;
    for (size_t j = 0; j < keys; j++) {
        scores[j] = dot(query, first_key + j * 3 * WIDTH, HEAD_WIDTH);
        maximum = fmax(maximum, scores[j]);
    }
    for (size_t j = 0; j < keys; j++) {
        const double weight = exp2(scores[j] - maximum);
        total += weight;
        for (size_t i = 0; i < HEAD_WIDTH; i++) sums[i] += weight * first_key[j * 3 * WIDTH + WIDTH + i];
    }
    for (int i = 0; i < HEAD_WIDTH; i++) out[i] = (float)(sums[i] / total);
}

static void store_heads(const attention_inputs *heads, const float *qkv) {
    line *floats = to_panels(qkv, heads->map->panels, 3 * WIDTH);
    for (int panel = 0; panel < heads->map->panels; panel++)
        for (int head = 0; head < 3 * HEADS; head++, floats += HEAD_WIDTH)
            attention_store(heads, head / HEADS, head % HEADS, panel, floats);
}

static void check_attention(const attention_inputs *heads, const float *qkv, double bound) {
    const team *cores = heads->cores;
    line *out = unwritten_lines(heads->map->panels * packed_lines(cores->kernels, WIDTH));
    cpu_attend(out, heads);
    const float *found = from_packed(cores, out, heads->map->panels, WIDTH);
    for (size_t panel = 0; panel < (size_t)heads->map->panels; panel++) {
        const panel_place *place = &heads->map->places[panel];
        const float *keys = qkv + (panel * LANES - place->first_row) * 3 * WIDTH + WIDTH;
        float expected[LANES][WIDTH];
        for (int row = 0; row < place->rows; row++)
            for (int i = 0; i < WIDTH; i += HEAD_WIDTH)
                plain_attention(expected[row] + i, qkv + (panel * LANES + row) * 3 * WIDTH + i, keys + i,
                                place->image->rows);
        check_rows(cores, found + panel * LANES * WIDTH, expected[0], place->rows, WIDTH, bound);
    }
}

TEST_EACH_ISA(attention_stays_within_each_image) {
    // At a gain of 8 the scores reach the hundreds, and so does the effect of rounding them.
    for (int gain = 1; gain <= 8; gain *= 8) {
        const attention_inputs heads = unwritten_heads(cores, &BATCH);
        const int panels = heads.map->panels;
        const float *qkv = operand_values(cores, (size_t)panels * LANES * 3 * WIDTH, gain * sqrtf(QUERY_SCALE));
        store_heads(&heads, qkv);
        check_attention(&heads, qkv, is_half(cores) ? BF16_ROUNDING : ROUNDING * gain * gain);
    }
}

// Unlike those above, these operands are not rounded beforehand.
TEST_EACH_ISA(split_attention_keeps_scores_in_the_hundreds) {
    if (!is_half(cores)) return;
    attention_inputs heads = unwritten_heads(cores, &BATCH);
    heads.splits = true;
    const float *qkv = normal_values((size_t)heads.map->panels * LANES * 3 * WIDTH, 8 * sqrtf(QUERY_SCALE));
    store_heads(&heads, qkv);
    check_attention(&heads, qkv, BF16_ROUNDING);
}

// Scores of zero make each row the mean of the values.
TEST_EACH_ISA(the_rounding_of_equal_values_averages_out) {
    enum { SOME_PANELS = 3 };
    if (!is_half(cores)) return;
    attention_inputs heads = unwritten_heads(cores, &(packed_batch){.images = IMAGES + 4, .count = 1, .rows = 48});
    heads.followers = (const row_mask[SOME_PANELS]){0xfffe, 0xfffe, 0xfffe};
    const float *value = normal_values(WIDTH, 1);
    float *qkv = test_memory(sizeof *qkv * SOME_PANELS * LANES * 3 * WIDTH);
    for (int row = 0; row < SOME_PANELS * LANES; row++) memcpy(qkv + (row * 3 + 2) * WIDTH, value, WIDTH * sizeof *qkv);
    store_heads(&heads, qkv);
    line *out = unwritten_lines(SOME_PANELS * packed_lines(cores->kernels, WIDTH));
    cpu_attend(out, &heads);
    float *found = from_packed(cores, out, 1, WIDTH);
    for (int i = 0; i < WIDTH; i++) found[i] += found[WIDTH + i]; // the leader, and a follower's difference
    check_rows(cores, found, value, 1, WIDTH, BF16_ROUNDING / 16);
}

static void plain_rotation(float *head, const float *gain, double factor, double epsilon, patch_place place) {
    const double scale = factor / sqrt(dot(head, head, 64) / 64 + epsilon);
    for (int i = 0; i < 32; i++) {
        const double angle = (i < 16 ? place.row : place.column) * pow(10000, -(i % 16) / 16.);
        const double a = head[i] * scale * gain[i], b = head[i + 32] * scale * gain[i + 32];
        head[i] = (float)(a * cos(angle) - b * sin(angle));
        head[i + 32] = (float)(b * cos(angle) + a * sin(angle));
    }
}

TEST_EACH_ISA(qkv_is_normed_and_rotated) {
    enum { INPUTS = 32, SOME_PANELS = 3 };
    const float epsilon = 0.5f;
    const block_weights block = {.qkv = normal_layer(cores, 3 * WIDTH, INPUTS, 1),
                                 .q_norm = normal_vector(HEAD_WIDTH),
                                 .k_norm = normal_vector(HEAD_WIDTH)};
    const float *rows = operand_values(cores, SOME_PANELS * LANES * INPUTS, 1);
    float *qkv = plain_product(rows, block.qkv, SOME_PANELS * LANES);
    line turns[SOME_PANELS][HEAD_WIDTH];
    for (int row = 0; row < SOME_PANELS * LANES; row++) {
        const patch_place place = {row % 7, row % 11};
        panel_set_turns(turns[row / LANES], row % LANES, place);
        for (float *q = qkv + row * 3 * WIDTH, *end = q + WIDTH; q < end; q += HEAD_WIDTH) {
            plain_rotation(q, block.q_norm.data, M_LOG2E / 8, epsilon, place);
            plain_rotation(q + WIDTH, block.k_norm.data, 1, epsilon, place);
        }
    }
    const attention_inputs heads =
        unwritten_heads(cores, &(packed_batch){.images = IMAGES + 2, .count = 1, .rows = 36});
    cpu_project_qkv(&heads, to_packed(cores, rows, SOME_PANELS, INPUTS), turns[0], &block, epsilon);
    check_attention(&heads, qkv, is_half(cores) ? 2 * BF16_ROUNDING : ROUNDING);
}

TEST(norms_hold_at_any_scale) {
    enum { COUNT = 1040 };
    const team cores = {.kernels = isa_choose(PRECISION_EXACT)};
    const float *gain = normal_values(COUNT, 1), *bias = normal_values(COUNT, 1);
    const double scales[] = {1e-3, 1, 1e25}; // where epsilon matters, and where squares overflow float32
    float *rows = normal_values(LANES * COUNT, 1), normed[LANES][COUNT], activated[LANES][COUNT];
    for (int row = 0; row < LANES; row++) {
        float *in = rows + row * COUNT;
        double mean = 0;
        for (int i = 0; i < COUNT; i++) in[i] = (float)((in[i] + 1) * scales[row % 3]);
        for (int i = 0; i < COUNT; i++) mean += in[i] / (double)COUNT;
        const double square = dot(in, in, COUNT) / COUNT;
        for (int i = 0; i < COUNT; i++) {
            const double x = (in[i] - mean) / sqrt(square - mean * mean + 1e-5) * gain[i] + bias[i];
            normed[row][i] = (float)(in[i] / sqrt(square + 1e-6) * gain[i]);
            activated[row][i] = (float)(x * erfc(-x / sqrt(2)) / 2);
        }
    }
    line *in = to_panels(rows, 1, COUNT), *out = unwritten_lines(COUNT);
    panel_rms_norm(out, in, gain, 1e-6f, COUNT);
    check_rows(&cores, from_panels(out, 1, COUNT), normed[0], LANES, COUNT, ROUNDING);
    panel_layer_norm_gelu(in, gain, bias, COUNT);
    check_rows(&cores, from_panels(in, 1, COUNT), activated[0], LANES, COUNT, ROUNDING);
    test_release();
}

TEST_EACH_ISA(a_row_of_zeros_is_not_normalised) {
    const attention_inputs heads = unwritten_heads(cores, &(packed_batch){.images = IMAGES, .count = 1, .rows = 4});
    float *values = normal_values(OUT_WIDTH, 1);
    embedding result = {.form.normalize = true, .rows = 1, .columns = OUT_WIDTH, .values = values};
    cpu_store_results(&result, cores, heads.map, test_memory(OUT_WIDTH * sizeof(line)), true);
    CHECK(result.finite && dot(values, values, OUT_WIDTH) == 0, "it changed");
}

// The last canvas's residual after one block, or NULL.
static const float *first_block(const isa *kernels, int threads, const canvas *canvases, int count) {
    packed_image *images = test_memory(count * sizeof *images);
    embedding *results = test_memory(count * sizeof *results);
    packed_batch batch = {.images = images, .count = count};
    for (int i = 0; i < count; i++) {
        results[i] = embedding_of(&canvases[i], (stage){STAGE_BLOCK, 0}, (output_form){0});
        results[i].values = test_memory(embedding_bytes(&results[i]));
        images[i] = (packed_image){canvases[i], batch.rows, results[i].rows};
        batch.rows += results[i].rows;
    }
    failure why;
    backend *cpu = cpu_open_with(kernels, threads, &why);
    if (!cpu) return NULL;
    const backend_operations *run = cpu->operations;
    lane *work = run->open_lane(cpu, &why);
    const bool begun = work && run->load(cpu, test_weights(1, DEFAULT_QK_GAIN), &why) &&
                       run->send(work, &batch, &why) && run->begin(work, &why);
    if (begun) {
        run->embed(work);
        run->project_qkv(work, 0);
        run->attend(work, 0);
        run->project_and_add(work, 0);
        run->gated_mlp(work, 0);
        run->finish(work, false, results);
    }
    run->close_lane(work);
    run->close(cpu);
    return begun ? results[count - 1].values : NULL;
}

TEST_EACH_ISA(a_block_agrees_with_the_default_and_keeps_its_bits) {
    enum { PATCHES = 5 * CELL_PATCHES };
    const canvas canvases[] = {test_canvas(1, 1, true), test_canvas(5, 1, false)};
    const float *alone = first_block(cores->kernels, 1, canvases + 1, 1);
    const float *second = first_block(cores->kernels, 7, canvases, 2);
    const float *usual = first_block(isa_choose(PRECISION_EXACT), 2, canvases + 1, 1);
    CHECK(alone && second && usual, "a back end failed");
    check_rows(cores, second, alone, PATCHES, WIDTH, 0);
    check_rows(cores, alone, usual, PATCHES, WIDTH, is_half(cores) ? 0.01 : ROUNDING); // the whole tower's bound
}

// Its rows follow in the merger too, where a leader from the image before would change them.
TEST_ON_CPU(flat_colour_keeps_its_bits_in_a_batch) {
    const canvas canvases[] = {test_canvas(3, 1, false), test_canvas(7, 3, false)};
    for (int i = 0; i < 2; i++)
        memset((uint8_t *)canvases[i].frames[0], 200 + i, (size_t)canvases[i].width * canvases[i].height * 3);
    tower_job *job = test_job(test_tower(options, test_weights(1, DEFAULT_QK_GAIN)));
    const embedding *alone = test_encode(job, canvases + 1, 1, (stage){STAGE_OUTPUT, 0}, (output_form){0});
    const embedding *both = test_encode(job, canvases, 2, (stage){STAGE_OUTPUT, 0}, (output_form){0});
    CHECK(!memcmp(alone->values, both[1].values, embedding_bytes(alone)), "they differ");
}

TEST(half_precision_is_exact_only_where_there_is_no_bf16) {
    const isa *usable[MAX_ISAS];
    isa_list(usable);
    bool any_half = false;
    for (const isa **next = usable; *next; next++) any_half |= (*next)->arithmetic == PRECISION_HALF;
    for (precision asked = PRECISION_HALF; asked <= PRECISION_EXACT; asked++) {
        failure why;
        backend *cpu = cpu_open(asked, 1, &why);
        CHECK(cpu, "%s", why.text);
        const precision runs = cpu->arithmetic;
        printf("  %s\n", cpu->name);
        cpu->operations->close(cpu);
        CHECK(runs == (any_half ? asked : PRECISION_EXACT), "%d runs for %d", runs, asked);
    }
}
