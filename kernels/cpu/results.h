// From panels to each image's rows, in the form that was asked for.
#pragma once
#include "kernels/cpu/panels.h"
#include "kernels/cpu/team.h"

// `values` is panels of floats: of OUT_WIDTH if `tokens`, and otherwise of WIDTH.
void cpu_store_results(embedding *results, const team *cores, const panel_map *map, const line *values, bool tokens);
