// The tower against transformers' stored results, for the cases of tests/golden/cases.txt.
#include "base/mapping.h"
#include "encoder/media/image/image.h"
#include "tests/towers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// A golden is a sketch: the values, added with pseudo-random signs into a few sums. That takes 8 KB at any size, yet
// every value counts, and lengths and distances are kept to about 2%. A prime size spreads each column over all sums.
enum { SKETCH_SIZE = 2039 };
static const double FLOAT32_BOUND = 1.5e-5;
// The CPU's 16 bits are BF16, so the cases' bounds for FP16 do not apply.
static const double BF16_BOUND = 0.01;

typedef struct {
    char name[64], where[8], frames[2][256], stages[256];
    stand_in_options weights;
    float rms_epsilon, block_epsilon;
    double half_bound;
    image_options image;
} golden_case;

static void sketch(float *out, const embedding *result) {
    const float *values = result->values;
    double sums[SKETCH_SIZE] = {0};
    for (uint32_t i = 0; i < (uint32_t)result->rows * result->columns; i++) {
        uint32_t mixed = i * 0x9E3779B1u;
        mixed = (mixed ^ mixed >> 15) * 0x85EBCA6Bu;
        sums[i % SKETCH_SIZE] += mixed >> 31 ? -values[i] : values[i];
    }
    for (int i = 0; i < SKETCH_SIZE; i++) out[i] = (float)sums[i];
}

static bool load_frame(canvas *out, int frame, const golden_case *test, failure *why) {
    mapping file;
    image_plan plan;
    canvas still;
    const bool loaded = mapping_open(&file, test->frames[frame], why) &&
                        image_load(&still, &plan, file.bytes, file.size, &test->image, why);
    mapping_close(&file);
    if (!loaded) return false;
    const size_t bytes = (size_t)still.width * still.height * 3;
    if (frame == 0) {
        const uint8_t *samples = test_memory(2 * bytes);
        *out = (canvas){{samples, samples}, still.width, still.height};
    }
    out->frames[frame] = memcpy((uint8_t *)out->frames[0] + frame * bytes, still.frames[0], bytes);
    canvas_free(&still);
    return true;
}

static stage stage_named(const char *name) {
    if (!strncmp(name, "block:", 6)) return (stage){STAGE_BLOCK, (int)strtol(name + 6, NULL, 10)};
    return (stage){!strcmp(name, "embed")        ? STAGE_EMBED
                   : !strcmp(name, "downsample") ? STAGE_DOWNSAMPLE
                                                 : STAGE_OUTPUT,
                   0};
}

static void check_case(golden_case *test, tower_job *job, double bound) {
    failure why;
    canvas pixels;
    CHECK(load_frame(&pixels, 0, test, &why) && (!strcmp(test->frames[1], "-") || load_frame(&pixels, 1, test, &why)),
          "%s: %s", test->name, why.text);
    char path[128];
    snprintf(path, sizeof path, "tests/golden/%s.f32", test->name);
    FILE *goldens = fopen(path, "rb");
    CHECK(goldens, "%s is missing", path);

    for (char *rest = test->stages; rest;) {
        const char *name = strsep(&rest, ",");
        const embedding *result = test_encode(job, &pixels, 1, stage_named(name), (output_form){0});
        float found[SKETCH_SIZE], expected[SKETCH_SIZE];
        sketch(found, result);
        const bool stored = fread(expected, sizeof expected, 1, goldens) == 1;
        const double error = stored ? relative_l2(found, expected, SKETCH_SIZE) : 1;
        printf("  %-17s %-11s %.2g\n", test->name, name, error);
        if (!(error <= bound && result->finite)) test_fail(__FILE__, __LINE__, "that is over the bound of %g", bound);
    }
    fclose(goldens);
}

static bool parse_case(golden_case *out, const char *line) {
    char activations[8] = "";
    *out = (golden_case){0};
    const int fields =
        sscanf(line, "%63s %d %lf %7s %f %f %d %d %lf %7s %255s %255s %255s", out->name, &out->weights.depth,
               &out->weights.qk_gain, activations, &out->rms_epsilon, &out->block_epsilon, &out->image.min_tokens,
               &out->image.max_tokens, &out->half_bound, out->where, out->frames[0], out->frames[1], out->stages);
    out->weights.small_activations = !strcmp(activations, "small");
    return fields == 13;
}

static double bound_of(const golden_case *test, const tower_options *options) {
    if (options->arithmetic != PRECISION_HALF) return FLOAT32_BOUND;
    return options->device == DEVICE_CPU ? BF16_BOUND : test->half_bound;
}

TEST_EVERYWHERE(agrees_with_transformers) {
    FILE *cases = fopen("tests/golden/cases.txt", "r");
    CHECK(cases, "run this in the repository's root");
    const model *loaded = NULL;
    tower_job *job = NULL;
    for (char line[1024]; fgets(line, sizeof line, cases);) {
        golden_case test;
        if (line[0] == '#') continue;
        if (!parse_case(&test, line)) {
            test_fail(__FILE__, __LINE__, "a case does not have 13 fields: %s", line);
            break;
        }
        if (options->device == DEVICE_CPU && !strcmp(test.where, "gpu")) continue; // it would take minutes
        model *weights = test_copy(test_stand_in(&test.weights));
        weights->rms_epsilon = test.rms_epsilon;
        weights->block_epsilon = test.block_epsilon;
        if (!loaded || loaded->patch.weight.data != weights->patch.weight.data ||
            loaded->rms_epsilon != test.rms_epsilon || loaded->block_epsilon != test.block_epsilon) {
            job = test_job(test_tower(options, weights));
            loaded = weights;
        }
        check_case(&test, job, bound_of(&test, options));
    }
    fclose(cases);
    CHECK(job, "there are no cases");
}
