// The tower's dimensions, its input, and its weights as a back end receives them.
#pragma once
#include "base/values.h"

#include <stdint.h>

enum {
    PATCH = 14,       // pixels along a patch's side
    CELL = 2 * PATCH, // a cell of 2x2 patches becomes one token
    CELL_PATCHES = 4,
    PATCH_VALUES = 3 * 2 * PATCH * PATCH, // [channel, frame, y, x]
    WIDTH = 1024,
    HEADS = 16,
    HEAD_WIDTH = WIDTH / HEADS,
    HIDDEN = 4096,
    OUT_WIDTH = 4096,
    MERGER_HIDDEN = 10240,
    MAX_DEPTH = 64,
};

// The settings of the model's processors. A video's budget of tokens is for the whole clip.
enum { DEFAULT_MIN_TOKENS = 16, DEFAULT_MAX_TOKENS = 8000 };
enum { DEFAULT_FPS = 2, DEFAULT_MAX_FRAMES = 2048, DEFAULT_VIDEO_MAX_TOKENS = 240000 };

#define NORM_EPSILON 1e-5f
#define SWIGLU_LIMIT 10.f
#define ROTARY_BASE 10000.f

// A sample v of channel c enters the tower as (v - mean[c] * 255) / (std[c] * 255), all in float32.
#define PIXEL_MEAN                                                                                                     \
    { 0.48145466f, 0.4578275f, 0.40821073f }
#define PIXEL_STD                                                                                                      \
    { 0.26862954f, 0.26130258f, 0.27577711f }

// Interleaved RGB with no gap between lines; both sides are multiples of CELL.
// A still image has the same pointer in both frames, a video two frames in a row.
typedef struct {
    const uint8_t *frames[2];
    int width, height;
} canvas;

// Row-major, in PyTorch's order of dimensions: the first is `rows`, the rest make up `columns`.
// A vector is one row. `data` need not be aligned.
typedef struct {
    const void *data;
    value_type type;
    int rows, columns;
} tensor;

typedef struct {
    tensor weight, bias;
} affine;

typedef struct {
    tensor attention_norm;
    affine qkv; // [3 * WIDTH, WIDTH]
    tensor q_norm, k_norm;
    affine projection;
    tensor mlp_norm;
    affine gate, up, down;
} block_weights;

typedef struct {
    float rms_epsilon;   // of the q, k and final norms. The merger's LayerNorm always has NORM_EPSILON
    float block_epsilon; // of each block's two norms
    affine patch;        // [WIDTH, PATCH_VALUES]
    int depth;
    block_weights blocks[MAX_DEPTH];
    tensor final_norm;
    affine downsample; // [OUT_WIDTH, WIDTH x 2 x 2]: the patch within the cell varies fastest
    tensor merger_projection;
    affine merger_norm;
    tensor merger_gate, merger_up, merger_down;
} model;
