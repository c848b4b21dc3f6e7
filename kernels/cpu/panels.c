#include "kernels/cpu/panels.h"

#include <sys/param.h>

static size_t most_panels(const packed_batch *batch) { return (size_t)batch->rows / LANES + batch->count; }

size_t panel_map_bytes(const packed_batch *batch) {
    return most_panels(batch) * (sizeof(panel_place) + 2 * sizeof(panel_span));
}

panel_map panel_map_of(const packed_batch *batch, void *memory) {
    panel_map map = {.places = memory, .spans = (panel_span *)((panel_place *)memory + most_panels(batch))};
    map.merged = map.spans + most_panels(batch);
    for (const packed_image *image = batch->images; image < batch->images + batch->count; image++) {
        const int panels = divide_up(image->rows, LANES);
        for (int first = 0; first < panels; first += SPAN_PANELS)
            map.spans[map.span_count++] = (panel_span){map.panels + first, MIN(SPAN_PANELS, panels - first)};
        const int first_token = map.token_panels * LANES;
        for (int first = 0; first < panels; first += CELL_PATCHES)
            map.merged[map.token_panels++] = (panel_span){map.panels + first, MIN(CELL_PATCHES, panels - first)};
        for (int row = 0; row < image->rows; row += LANES)
            map.places[map.panels++] =
                (panel_place){image, row, MIN(LANES, image->rows - row), map.keys, first_token + row / CELL_PATCHES};
        map.keys += divide_up(image->rows, STRIP) * STRIP;
    }
    return map;
}
