// The inputs of the products that follow no other product: each function leaves packed panels in `out`.
#pragma once
#include "kernels/cpu/panels.h"
#include "kernels/cpu/product.h"

// The images' normalised patches. Also fills `turns`, HEAD_WIDTH lines for each panel.
product_input cpu_pack_patches(line *out, line *turns, const team *cores, const panel_map *map);

typedef struct {
    const line *lines; // panels of floats
    int panels;
} activations;

// x [WIDTH] / rms(x) * gain
product_input cpu_pack_normed(line *out, const team *cores, activations x, const tensor *gain, float epsilon);

// The same, with each cell's four rows joined into one token. Four panels become one.
product_input cpu_pack_cells(line *out, const team *cores, activations x, const tensor *gain, float epsilon);

// y [OUT_WIDTH], or gelu(layer_norm(y)) if `norm` is not NULL
product_input cpu_pack_tokens(line *out, const team *cores, activations y, const affine *norm);
