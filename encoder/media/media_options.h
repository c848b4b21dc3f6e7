// How an input becomes canvases, and the rows of an option table that choose it.
#pragma once
#include "base/option.h"
#include "encoder/media/document/document.h"
#include "encoder/media/video/sampling.h"
#include "encoder/media/video/video.h"

// Start with all zeros, set what was chosen, and then call media_options_complete.
typedef struct {
    image_options image;
    video_options video;
    document_options document;
    bool only_images;         // a video or a document is refused
    bool uses_default_budget; // then weights that state another are refused
} media_options;

// A video's budget is for the whole clip. An image past MAX_BATCH_TOKENS is refused when it is met.
enum { MAX_TOKEN_BUDGET = 100000000 };

bool parse_background(const option *self, const char *text, failure *why); // image_options
bool parse_levels(const option *self, const char *text, failure *why);     // levels_choice
bool parse_pages(const option *self, const char *text, failure *why);      // page_ranges

// For a `media_options *`.
// clang-format off
#define IMAGE_OPTIONS(media) \
    INTEGER_OPTION("--min-tokens", &(media)->image.min_tokens, 1, MAX_TOKEN_BUDGET, \
                   "enlarge an image of fewer tokens (default: 16), unless\nwhole cells would then take it past --max-tokens"), \
    INTEGER_OPTION("--max-tokens", &(media)->image.max_tokens, 1, MAX_TOKEN_BUDGET, \
                   "shrink an image of more tokens (default: 8000;\nfor a whole video, 240000)"), \
    CUSTOM_OPTION(NULL, "--background", "auto|RRGGBB|drop", parse_background, &(media)->image, \
                  "what shows through transparency (default: auto, white, or black\n" \
                  "behind a nearly white picture); drop ignores alpha"), \
    CUSTOM_OPTION(NULL, "--levels", "auto|stretch|LOW:HIGH", parse_levels, &(media)->image.levels, \
                  "which values of a 16-bit, signed or float image are black and white\n" \
                  "(default: auto, as the file says); stretch takes its least and greatest")

#define MEDIA_OPTIONS(media) \
    IMAGE_OPTIONS(media), \
    NUMBER_OPTION("--fps", &(media)->video.fps, 0.001, 1000, "frames sampled from each second of a video (default: 2)"), \
    INTEGER_OPTION("--max-frames", &(media)->video.max_frames, 1, MAX_SAMPLED_FRAMES, \
                   "the most frames sampled from a video (default: 2048)"), \
    FLAG_OPTION(NULL, "--as-stored", &(media)->video.as_stored, \
                "take a video's frames as transformers does: by index,\nwith no crop, aspect correction or tone mapping"), \
    CUSTOM_OPTION(NULL, "--pages", "LIST", parse_pages, &(media)->document.pages, \
                  "the pages to take of each document, such as 1-3,7,10- (default: all)"), \
    INTEGER_OPTION("--dpi", &(media)->document.dpi, 1, MAX_DPI, "pixels to an inch of a PDF's page (default: 150)")
// clang-format on

// Fills in the defaults, and refuses options that contradict each other.
bool media_options_complete(media_options *self, failure *why);
