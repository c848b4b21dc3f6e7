// Where a batch's images lie among its panels. Each image starts a new panel and a new strip of keys, so what attention
// does for it does not depend on the others. The rows that fill its last panel are computed, and never used.
#pragma once
#include "kernels/cpu/layout.h"
#include "kernels/kernels.h"

typedef struct {
    const packed_image *image;
    int first_row, rows; // within the image
    int image_first_key; // a multiple of STRIP
} panel_place;

// Consecutive panels of one image, which go through its keys together.
typedef struct {
    int first_panel, panels;
} query_span;

enum { SPAN_PANELS = 8 };

typedef struct {
    panel_place *places;
    query_span *spans;
    int panels, span_count, keys;
} panel_map;

size_t panel_map_bytes(const packed_batch *batch);
panel_map panel_map_of(const packed_batch *batch, void *memory);
