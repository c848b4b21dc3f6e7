// Each point of `glmvis check` passes on sound findings, and fails or gives a note when they are spoilt.
// The findings are made up; tests/cli/check.sh has measured ones.
#include "base/containers.h"
#include "encoder/commands/check/points.h"
#include "tests/check.h"

#include <math.h>
#include <string.h>

#define OWN_SHA256 "00000000000000000000000000000000000000000000000000000000000000aa"

static findings found;
static published_answers published;
static point points[POINTS];

// As a GPU gives them.
static void start_sound(void) {
    findings_free(&found);
    published = PUBLISHED;
    published.files[1].sha256 = OWN_SHA256;
    found = (findings){.depth = 2, .epsilon = 1e-5f, .score_bounds = {40, 90}, .made = {true, true, true}};
    digest_parse(&found.patches_sha256, published.patches_sha256);
    arrput(found.files, ((file_findings){.path = strdup("file"), .sha256 = {OWN_SHA256}, .named_for = {OWN_SHA256}}));
    picture_findings picture = {"first", .largest = {[STAGE_BLOCK] = 228, [OUTPUT_STAGE] = 0.159166f}};
    picture.from_exact[RUN_HALF] = (difference){.relative_l2 = 0.0009, .worst_row_l2 = 0.002};
    picture.from_exact[RUN_CPU] = (difference){.relative_l2 = 5e-6, .worst_row_l2 = 1e-5};
    arrput(found.pictures, picture);
    picture.name = "flat";
    picture.is_flat = true;
    arrput(found.pictures, picture);
}

// Then starts again from sound findings.
static void expect(int index, point_outcome outcome, const char *text) {
    judge_points(points, &found, &published);
    start_sound();
    CHECK(points[index].outcome == outcome && strstr(points[index].text, text), "%s: outcome %d, not %d with '%s': %s",
          points[index].name, points[index].outcome, outcome, text, points[index].text);
}

TEST(sound_findings_pass_every_point) {
    start_sound();
    for (int i = 0; i < POINTS; i++) expect(i, POINT_PASSED, "");
    expect(POINT_KNOWN_ANSWER, POINT_PASSED, "have not confirmed it");
}

TEST(weights_are_told_by_their_hash) {
    start_sound();
    found.files->sha256.hex[0] = '1';
    expect(POINT_WEIGHTS, POINT_FAILED, "damaged");
    published = PUBLISHED;
    expect(POINT_WEIGHTS, POINT_NOTED, "unknown");
    arrput(found.files, ((file_findings){0}));
    expect(POINT_WEIGHTS, POINT_NOTED, "unknown");
}

TEST(other_patches_fail) {
    start_sound();
    found.patches_sha256.hex[63] ^= 1;
    expect(POINT_PATCHES, POINT_FAILED, "do not have");
}

TEST(the_known_answer_holds_to_1e_5_and_only_on_the_official_values) {
    start_sound();
    static const float wrong[] = {0.159169f, 0.159147f, INFINITY};
    for (int i = 0; i < 3; i++) {
        found.pictures[0].largest[OUTPUT_STAGE] = wrong[i];
        expect(POINT_KNOWN_ANSWER, POINT_FAILED, "against 0.15915829");
    }
    published = PUBLISHED;
    expect(POINT_KNOWN_ANSWER, POINT_SKIPPED, "not known to be the official");
    found.epsilon = 1e-6f;
    expect(POINT_KNOWN_ANSWER, POINT_SKIPPED, "not known to be the official");
}

static void expect_bound(int index, other_run run, double bound) {
    start_sound();
    found.pictures[0].from_exact[run].relative_l2 = 1.1 * bound;
    expect(index, POINT_FAILED, "on first");
    found.pictures[0].from_exact[run].worst_row_l2 = 11 * bound;
    expect(index, POINT_FAILED, "on first");
    found.pictures[1].from_exact[run].relative_l2 = 3 * bound;
    expect(index, POINT_PASSED, "on flat");
    found.pictures[1].from_exact[run].relative_l2 = 5 * bound;
    expect(index, POINT_FAILED, "on flat");
    found.pictures[1].from_exact[run].not_finite[1] = 1;
    expect(index, POINT_FAILED, "not finite");
    found.made[run] = false;
    expect(index, POINT_SKIPPED, "");
}

TEST(half_must_agree_with_exact) { expect_bound(POINT_HALF, RUN_HALF, 0.1); }
TEST(the_gpu_must_agree_with_the_cpu) { expect_bound(POINT_CPU, RUN_CPU, 2e-4); }

TEST(the_suggested_tolerance_leaves_room_for_the_whole_and_for_each_token) {
    start_sound();
    expect(POINT_HALF, POINT_PASSED, "--tolerance 0.003");
    expect(POINT_CPU, POINT_PASSED, "--tolerance 2e-05");
    found.pictures[1].from_exact[RUN_HALF].worst_row_l2 = 0.025;
    expect(POINT_HALF, POINT_PASSED, "--tolerance 0.008");
}

TEST(a_slower_softmax_is_named_by_its_block) {
    start_sound();
    found.score_bounds[1] = 90.1f;
    expect(POINT_SOFTMAX, POINT_NOTED, "90: 1");
}

TEST(values_out_of_range_are_noted) {
    start_sound();
    expect(POINT_RANGE, POINT_PASSED, "228, at block:0");
    found.pictures[1].largest[STAGE_BLOCK + 1] = 70000;
    expect(POINT_RANGE, POINT_NOTED, "70000, at block:1");
    found.pictures[1].overflowed = true;
    expect(POINT_RANGE, POINT_NOTED, "flat overflowed");
    found.pictures[1].largest[STAGE_BLOCK + 1] = INFINITY;
    expect(POINT_RANGE, POINT_FAILED, "from block:1 on");
}

TEST(an_epsilon_that_shows_is_noted) {
    start_sound();
    found.pictures[1].from_exact[RUN_VLLM_EPSILON].relative_l2 = 0.03;
    expect(POINT_EPSILON, POINT_NOTED, "0.03; to match vLLM, add --block-eps 1e-6");
}
