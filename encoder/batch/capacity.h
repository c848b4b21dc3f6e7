// Whether a run's results will fit on the disk, judged before it starts.
#pragma once
#include "encoder/batch/destination.h"

// Weighs the listed images by a sample of their headers. Videos, archives and piped lists are not counted.
bool results_will_fit(const destination *target, const inputs *sources, failure *why);
