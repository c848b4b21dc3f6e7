#include "encoder/commands/check/points.h"

#include "base/containers.h"
#include "encoder/commands/compare/verdict.h"
#include "kernels/score_bound.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

#define REPORT_IT "please report it, with the output of `glmvis check --json`"

static const double KNOWN_ANSWER_TOLERANCE = 1e-5, FP16_LIMIT = 65504;
// Two BF16 programs are reported to differ by 0.29 on flat colour, and by 0.07 on photographs.
static const double FLAT_COLOUR_FACTOR = 4;
// Other pictures err more, and two rounded runs are further from each other than from an exact one.
static const double TOLERANCE_MARGIN = 3;

__attribute__((format(printf, 2, 3))) static point conclude(point_outcome outcome, const char *format, ...) {
    point out = {.outcome = outcome};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(out.text, sizeof out.text, format, arguments);
    va_end(arguments);
    return out;
}

static const published_file *published_file_of(const findings *found, const published_answers *published) {
    for (size_t i = 0; i < sizeof published->files / sizeof *published->files; i++)
        if (arrlen(found->files) == 1 && !strcmp(found->files->sha256.hex, published->files[i].sha256))
            return &published->files[i];
    return NULL;
}

static point judge_weights(const findings *found, const published_answers *published) {
    for (const file_findings *file = found->files; file != found->files + arrlen(found->files); file++)
        if (file->named_for.hex[0] && strcmp(file->named_for.hex, file->sha256.hex) != 0)
            return conclude(POINT_FAILED,
                            "%s is damaged: its SHA-256 is not the one that it was downloaded under; "
                            "download it again, as `glmvis pull` does",
                            file->path);
    const published_file *known = published_file_of(found, published);
    if (known) return conclude(POINT_PASSED, "%s, by its published SHA-256", known->description);
    if (found->stand_in) return conclude(POINT_NOTED, "stand-in weights, whose embeddings mean nothing");
    return conclude(POINT_NOTED, "unknown: not a file whose hash glmvis knows. It may be another layout, revision or "
                                 "fine-tune, or damaged");
}

static point judge_patches(const findings *found, const published_answers *published) {
    if (strcmp(found->patches_sha256.hex, published->patches_sha256) == 0)
        return conclude(POINT_PASSED, "those of det112.png have the published SHA-256");
    return conclude(POINT_FAILED, "those of det112.png do not have the published SHA-256; " REPORT_IT);
}

static point judge_known_answer(const findings *found, const published_answers *published) {
    const double value = found->pictures[0].largest[OUTPUT_STAGE];
    const bool is_official = published_file_of(found, published) && found->epsilon == NORM_EPSILON;
    const bool agrees = fabs(value - published->largest_value) <= KNOWN_ANSWER_TOLERANCE;
    return conclude(!is_official ? POINT_SKIPPED
                    : agrees     ? POINT_PASSED
                                 : POINT_FAILED,
                    "%sdet112.png gives a largest value of %.8f, against %.8f. That figure is from %s, and glmvis's "
                    "makers have not confirmed it%s",
                    is_official ? "" : "these weights are not known to be the official ones. Here ", value,
                    published->largest_value, published->credit, is_official && !agrees ? "; " REPORT_IT : "");
}

static const picture_findings *worst_picture(const findings *found, other_run run) {
    const picture_findings *worst = found->pictures;
    for (const picture_findings *next = worst; next != found->pictures + arrlen(found->pictures); next++)
        if (difference_l2(&next->from_exact[run]) > difference_l2(&worst->from_exact[run])) worst = next;
    return worst;
}

static bool is_within(const difference *found, double tolerance) {
    return difference_l2(found) <= tolerance && found->worst_row_l2 <= row_tolerance(tolerance);
}

double suggested_tolerance(const findings *found, other_run run) {
    if (!found->made[run] || isinf(difference_l2(&worst_picture(found, run)->from_exact[run]))) return NAN;
    for (int exponent = -6; exponent < 3; exponent++)
        for (int digit = 1; digit <= 9; digit++) {
            const double tolerance = digit / pow(10, -exponent);
            bool holds = true;
            for (long i = 0; i < arrlen(found->pictures); i++) {
                const difference *gap = &found->pictures[i].from_exact[run];
                holds &= is_within(gap, tolerance) && is_within(gap, tolerance / TOLERANCE_MARGIN);
            }
            if (holds) return tolerance;
        }
    return NAN;
}

// By the bounds that `compare` would apply.
static point judge_agreement(const findings *found, other_run run, double tolerance, const char *remedy) {
    for (const picture_findings *next = found->pictures; next != found->pictures + arrlen(found->pictures); next++) {
        const difference *gap = &next->from_exact[run];
        const double bound = tolerance * (next->is_flat ? FLAT_COLOUR_FACTOR : 1);
        if (isinf(difference_l2(gap))) return conclude(POINT_FAILED, "%s gives values that are not finite", next->name);
        if (!is_within(gap, bound))
            return conclude(POINT_FAILED,
                            "a relative L2 of %.2g on %s (at most %g), and %.2g in its worst token "
                            "(at most %g); %s",
                            gap->relative_l2, next->name, bound, gap->worst_row_l2, row_tolerance(bound), remedy);
    }
    const picture_findings *worst = worst_picture(found, run);
    return conclude(POINT_PASSED, "a relative L2 of at most %.2g, on %s. Compare such runs with --tolerance %g",
                    worst->from_exact[run].relative_l2, worst->name, suggested_tolerance(found, run));
}

static point judge_half(const findings *found) {
    if (!found->made[RUN_HALF]) return conclude(POINT_SKIPPED, "this processor has no 16-bit products");
    return judge_agreement(found, RUN_HALF, HALF_TOLERANCE, "use --precision exact, and " REPORT_IT);
}

static point judge_cpu(const findings *found) {
    if (found->made[RUN_CPU]) return judge_agreement(found, RUN_CPU, FLOAT32_TOLERANCE, REPORT_IT);
    return conclude(POINT_SKIPPED, "%s", found->no_gpu.text[0] ? found->no_gpu.text : "only the CPU was asked for");
}

static point judge_softmax(const findings *found) {
    char slower[4 * MAX_DEPTH + 1] = "", *end = slower;
    float largest = 0;
    for (int block = 0; block < found->depth; block++) {
        largest = fmaxf(largest, found->score_bounds[block]);
        if (found->score_bounds[block] > SCORE_BOUND) end += sprintf(end, "%s%d", *slower ? ", " : "", block);
    }
    if (!*slower)
        return conclude(POINT_PASSED,
                        "on a GPU every block takes the fast one: scores stay within %.0f, of the %.0f that it allows",
                        largest, SCORE_BOUND);
    return conclude(POINT_NOTED, "on a GPU these blocks take the slower one, as a score could pass %.0f: %s",
                    SCORE_BOUND, slower);
}

static point judge_range(const findings *found) {
    const char *overflowed = NULL;
    float largest = 0;
    int where = STAGE_EMBED;
    for (const picture_findings *next = found->pictures; next != found->pictures + arrlen(found->pictures); next++) {
        if (next->overflowed) overflowed = next->name;
        for (int number = 0; number < MAX_STAGES; number++) {
            if (isinf(next->largest[number]))
                return conclude(POINT_FAILED,
                                "%s is not finite from %s on, even in exact precision; are the weights "
                                "damaged?",
                                next->name, stage_name_of(number).text);
            if (next->largest[number] <= largest) continue;
            largest = next->largest[number];
            where = number;
        }
    }
    const point peak = conclude(largest <= FP16_LIMIT ? POINT_PASSED : POINT_NOTED,
                                "the largest value of any stage is %.5g, at %s: %.3g%% of FP16's limit", largest,
                                stage_name_of(where).text, 100 * largest / FP16_LIMIT);
    if (!overflowed) return peak;
    return conclude(POINT_NOTED, "%s. %s overflowed in 16 bits, and was redone in exact precision, which is slower",
                    peak.text, overflowed);
}

static point judge_epsilon(const findings *found) {
    const other_run run = RUN_VLLM_EPSILON;
    if (!found->made[run]) return conclude(POINT_SKIPPED, "these weights have vLLM's, %g", VLLM_BLOCK_EPSILON);
    const double moved = difference_l2(&worst_picture(found, run)->from_exact[run]);
    if (isinf(moved)) return conclude(POINT_SKIPPED, "the values are not finite");
    const bool shows = moved > FLOAT32_TOLERANCE;
    return conclude(shows ? POINT_NOTED : POINT_PASSED, "vLLM's %g moves the result by up to %.2g%s",
                    VLLM_BLOCK_EPSILON, moved,
                    shows ? "; to match vLLM, add --block-eps 1e-6" : ", which `compare` would pass");
}

void judge_points(point out[POINTS], const findings *found, const published_answers *published) {
    static const char *const names[POINTS] = {"weights",         "patches", "known answer", "half against exact",
                                              "GPU against CPU", "softmax", "range",        "epsilon"};
    out[POINT_WEIGHTS] = judge_weights(found, published);
    out[POINT_PATCHES] = judge_patches(found, published);
    out[POINT_KNOWN_ANSWER] = judge_known_answer(found, published);
    out[POINT_HALF] = judge_half(found);
    out[POINT_CPU] = judge_cpu(found);
    out[POINT_SOFTMAX] = judge_softmax(found);
    out[POINT_RANGE] = judge_range(found);
    out[POINT_EPSILON] = judge_epsilon(found);
    for (int i = 0; i < POINTS; i++) out[i].name = names[i];
}
