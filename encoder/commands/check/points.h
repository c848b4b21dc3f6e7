// The verdicts that follow from the findings.
#pragma once
#include "encoder/commands/check/findings.h"
#include "encoder/commands/check/published.h"

typedef enum {
    POINT_PASSED,
    POINT_NOTED, // the results are not wrong, but the user should know
    POINT_SKIPPED,
    POINT_FAILED,
} point_outcome;

typedef struct {
    const char *name;
    point_outcome outcome;
    char text[1024];
} point;

enum {
    POINT_WEIGHTS,
    POINT_PATCHES,
    POINT_KNOWN_ANSWER,
    POINT_HALF,
    POINT_CPU,
    POINT_SOFTMAX,
    POINT_RANGE,
    POINT_EPSILON,
    POINTS
};

void judge_points(point out[POINTS], const findings *found, const published_answers *published);

// A tolerance for `compare` that passes such a run against an exact one, with room for other pictures.
// NAN if the run was not made, or its values were not finite.
double suggested_tolerance(const findings *found, other_run run);
