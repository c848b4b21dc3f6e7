// A run's counts, as a passing line on a terminal and as a summary.
#pragma once
#include <stdbool.h>
#include <stddef.h>

typedef struct {
    size_t to_do; // 0 if that is not known
    size_t encoded, failed, finished_before;
    double tokens;
    double started; // by omp_get_wtime
} progress;

void progress_show(const progress *counts);
void progress_summarise(const progress *counts);
