// Deals tiles to OpenMP's threads.
#include "kernels/cpu/team.h"

#include <omp.h>

// Spans start at multiples of this, so that only an image's last one leaves a vector partly filled.
enum { ROW_GRAIN = 16 };

static int divide_up(int a, int b) { return (a + b - 1) / b; }

void team_run(const team *crew, tiling tiles, void (*task)(const void *context, tile at, float *scratch),
              const void *context) {
#pragma omp parallel num_threads(crew->threads)
    for (int i = 0; i < tiles.batch->count; i++) {
        const packed_image *packed = &tiles.batch->images[i];
        const row_span image = {packed->first_row / tiles.patches_per_row, packed->rows / tiles.patches_per_row};
        const int spans = divide_up(image.rows, tiles.max_rows), grains = divide_up(image.rows, ROW_GRAIN);
        float *scratch = crew->scratch + (size_t)omp_get_thread_num() * SCRATCH_FLOATS;

        // Tiles of one part come together, so that threads share its weights, or its keys and values, in the cache.
#pragma omp for collapse(2) schedule(dynamic) nowait
        for (int part = 0; part < tiles.parts; part++)
            for (int span = 0; span < spans; span++) {
                const int start = span * grains / spans * ROW_GRAIN;
                const int end = span + 1 < spans ? (span + 1) * grains / spans * ROW_GRAIN : image.rows;
                task(context, (tile){{image.first_row + start, end - start}, image, part}, scratch);
            }
    }
}
