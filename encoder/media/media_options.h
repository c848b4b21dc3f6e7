// How an input becomes canvases, and the rows of an option table that choose it.
#pragma once
#include "base/option.h"
#include "encoder/media/video/sampling.h"
#include "encoder/media/video/video.h"

// Start with all zeros, set what was chosen, and then call media_options_complete.
typedef struct {
    image_options image;
    video_options video;
    bool uses_default_budget; // then weights that state another are refused
} media_options;

// A video's budget is for the whole clip. An image past MAX_BATCH_TOKENS is refused when it is met.
enum { MAX_TOKEN_BUDGET = 100000000 };

bool parse_background(const option *self, const char *text, failure *why); // image_options

// For a `media_options *`.
// clang-format off
#define IMAGE_OPTIONS(media) \
    INTEGER_OPTION("--min-tokens", &(media)->image.min_tokens, 1, MAX_TOKEN_BUDGET, \
                   "enlarge an image of fewer tokens (default: 16)"), \
    INTEGER_OPTION("--max-tokens", &(media)->image.max_tokens, 1, MAX_TOKEN_BUDGET, \
                   "shrink an image of more tokens (default: 8000;\nfor a whole video, 240000)"), \
    CUSTOM_OPTION(NULL, "--background", "auto|RRGGBB|drop", parse_background, &(media)->image, \
                  "what shows through transparency (default: auto, white, or black\n" \
                  "behind a nearly white picture); drop ignores alpha")

#define MEDIA_OPTIONS(media) \
    IMAGE_OPTIONS(media), \
    NUMBER_OPTION("--fps", &(media)->video.fps, 0.001, 1000, "frames sampled from each second of a video (default: 2)"), \
    INTEGER_OPTION("--max-frames", &(media)->video.max_frames, 1, MAX_SAMPLED_FRAMES, \
                   "the most frames sampled from a video (default: 2048)")
// clang-format on

// Fills in the defaults, and refuses options that contradict each other.
bool media_options_complete(media_options *self, failure *why);
