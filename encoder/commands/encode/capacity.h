// Whether a run's results will fit on the disk, judged before it starts.
#pragma once
#include "encoder/sources/inputs.h"
#include "encoder/store/store.h"

// Fails if a sample of the listed images' headers shows that they will not. Videos and archives can only be weighed
// roughly, so for them it warns, as it does if the other shards' results would not fit too. A piped list is not
// counted.
bool results_will_fit(const store *target, const inputs *sources, failure *why);
