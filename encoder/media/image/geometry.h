// The sizes to which transformers' processors bring an image or the frames of a clip.
#pragma once
#include "base/failure.h"

// A picture is resized to its content's size, then padded right and below with black to the canvas.
typedef struct {
    int width, height;
    int content_width, content_height;
    int canvas_width, canvas_height;
} layout;

// The budget is shared by all `frames`; a still image counts as 2. Fails when the budget leaves less than one token
// for a pair of frames, or the canvas is more than the tower takes.
bool layout_choose(layout *out, int width, int height, int frames, int min_tokens, int max_tokens, failure *why);
