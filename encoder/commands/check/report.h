// The check's result, for people and for a bug report.
#pragma once
#include "encoder/commands/check/points.h"

int count_points(const point points[POINTS], point_outcome outcome);
void print_check(const findings *found, const point points[POINTS]);
void print_check_as_json(const findings *found, const point points[POINTS]);
