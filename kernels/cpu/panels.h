// Where a batch's images lie among its panels. Each image starts a new panel of patches, one of tokens, and a new strip
// of keys, so its bits do not depend on the others. The rows that fill its last panels are computed, and never used.
#pragma once
#include "kernels/cpu/layout.h"
#include "kernels/kernels.h"

typedef struct {
    const packed_image *image;
    int first_row, rows; // within the image
    int image_first_key; // a multiple of STRIP
    int first_token;     // counts through all the panels of tokens
} panel_place;

// Consecutive panels of one image.
typedef struct {
    int first_panel, panels;
} panel_span;

enum { SPAN_PANELS = 8 };

typedef struct {
    panel_place *places;
    panel_span *spans;  // of queries that go through the keys together
    panel_span *merged; // the patches of each panel of tokens
    int panels, span_count, token_panels, keys;
} panel_map;

// `followers` is NULL if there are none.
static inline row_mask followers_in(const row_mask *followers, int panel) { return followers ? followers[panel] : 0; }

size_t panel_map_bytes(const packed_batch *batch);
panel_map panel_map_of(const packed_batch *batch, void *memory);
