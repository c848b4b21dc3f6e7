// The readers of stored embeddings, and the comparison of what they accept with itself.
#include "encoder/commands/compare/verdict.h"

#include <math.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    stored_array array;
    span rest = {data, size};
    if (array_read(&array, &rest, "input.json", TYPE_F32, &(failure){0})) {
        const verdict result =
            verdict_of(NULL, (stored_array[]){array, array}, &(criteria){.overall = NAN, .per_row = NAN});
        if (!result.measured || result.passed == (result.found.not_finite[0] > 0)) abort();
        place_of_row(&result.layout, result.layout.rows - 1);
    }
    array_free(&array);

    stored_array stages[MAX_STAGES] = {0};
    const bool read = holds_stages((span){data, size}) && stages_read(stages, (span){data, size}, &(failure){0});
    for (int i = 0; i < MAX_STAGES; i++) {
        if (read && stages[i].record) difference_of(NULL, (stored_array[]){stages[i], stages[i]}, stages[i].count);
        array_free(&stages[i]);
    }
    return 0;
}
