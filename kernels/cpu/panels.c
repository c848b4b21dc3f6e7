#include "kernels/cpu/panels.h"

#include <sys/param.h>

static size_t most_panels(const packed_batch *batch) { return (size_t)batch->rows / LANES + batch->count; }

size_t panel_map_bytes(const packed_batch *batch) {
    return most_panels(batch) * (sizeof(panel_place) + sizeof(query_span));
}

panel_map panel_map_of(const packed_batch *batch, void *memory) {
    panel_map map = {.places = memory, .spans = (query_span *)((panel_place *)memory + most_panels(batch))};
    for (const packed_image *image = batch->images; image < batch->images + batch->count; image++) {
        const int panels = divide_up(image->rows, LANES);
        for (int first = 0; first < panels; first += SPAN_PANELS)
            map.spans[map.span_count++] = (query_span){map.panels + first, MIN(SPAN_PANELS, panels - first)};
        for (int row = 0; row < image->rows; row += LANES)
            map.places[map.panels++] = (panel_place){image, row, MIN(LANES, image->rows - row), map.keys};
        map.keys += divide_up(image->rows, STRIP) * STRIP;
    }
    return map;
}
