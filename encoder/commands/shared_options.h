// Rows of the option tables that several commands have.
#pragma once
#include "encoder/commands/options.h"
#include "encoder/core/engine.h"
#include "encoder/media/image/image.h"

// A video's budget is for the whole clip. An image past MAX_BATCH_TOKENS is refused when it is met.
enum { MAX_TOKEN_BUDGET = 100000000 };

bool parse_device(const option *self, const char *text, failure *why);     // tower_options
bool parse_background(const option *self, const char *text, failure *why); // image_options

// For an `engine_options *`, whose defaults are all zeros.
#define ENGINE_OPTIONS(engine)                                                                                         \
    TEXT_OPTION("-m", "--model", "PATH", &(engine)->model,                                                             \
                "a weight file or checkpoint folder\n(default: $GLMVIS_MODEL, then what `glmvis pull` downloaded)"),   \
        CUSTOM_OPTION(NULL, "--device", "auto|cpu|cuda|cuda:N", parse_device, &(engine)->tower,                        \
                      "where the tower runs (default: auto, the GPU if there is one)"),                                \
        CHOICE_OPTION(NULL, "--precision", "half|exact", &(engine)->tower.arithmetic,                                  \
                      "on the GPU, 16-bit operands (default) or float32's precision;\nthe CPU is always exact")

// For an `image_options *` that starts as all zeros. After parsing, call image_options_complete.
#define IMAGE_OPTIONS(image)                                                                                           \
    INTEGER_OPTION("--min-tokens", &(image)->min_tokens, 1, MAX_TOKEN_BUDGET,                                          \
                   "enlarge an image of fewer tokens (default: 16)"),                                                  \
        INTEGER_OPTION("--max-tokens", &(image)->max_tokens, 1, MAX_TOKEN_BUDGET,                                      \
                       "shrink an image of more tokens (default: 8000;\nfor a whole video, 240000)"),                  \
        CUSTOM_OPTION(NULL, "--background", "auto|RRGGBB|drop", parse_background, image,                               \
                      "what shows through transparency (default: auto, white, or black\n"                              \
                      "behind a nearly white picture); drop ignores alpha")

// Gives a budget that was left out its default, and refuses two that contradict each other.
bool image_options_complete(image_options *image, failure *why);
