// The inputs of the products that follow no other product: each function leaves packed panels in `out`.
#pragma once
#include "kernels/cpu/panels.h"
#include "kernels/cpu/product.h"

typedef struct {
    line *lines;
    row_mask *followers; // of each panel, or NULL for none to follow
} packed_room;

// The images' normalised patches. Also fills `turns`, HEAD_WIDTH lines for each panel.
product_input cpu_pack_patches(packed_room out, line *turns, const team *cores, const panel_map *map);

typedef struct {
    const line *lines; // panels of floats
    int panels;
} activations;

// x [WIDTH] / rms(x) * gain
product_input cpu_pack_normed(packed_room out, const team *cores, activations x, const tensor *gain, float epsilon);

// The same, with each cell's four rows joined into one token. Up to four panels of an image become one.
product_input cpu_pack_cells(packed_room out, const team *cores, const line *x, const panel_map *map,
                             const tensor *gain, float epsilon);

// y [OUT_WIDTH], or gelu(layer_norm(y)) if `norm` is not NULL
product_input cpu_pack_tokens(packed_room out, const team *cores, activations y, const affine *norm);
