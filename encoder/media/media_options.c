#include "encoder/media/media_options.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool parse_background(const option *self, const char *text, failure *why) {
    image_options *target = self->target;
    if (!strcmp(text, "auto") || !strcmp(text, "drop")) {
        target->background = !strcmp(text, "auto") ? BACKGROUND_AUTO : BACKGROUND_DROP;
        return true;
    }
    text += *text == '#';
    if (strlen(text) != 6 || strspn(text, "0123456789abcdefABCDEF") != 6)
        return fail(why, "expected auto, drop, or a colour of six hex digits such as ffffff");
    const unsigned long colour = strtoul(text, NULL, 16);
    for (int channel = 0; channel < 3; channel++) target->colour[channel] = (uint8_t)(colour >> (16 - 8 * channel));
    target->background = BACKGROUND_COLOUR;
    return true;
}

bool parse_levels(const option *self, const char *text, failure *why) {
    levels_choice *target = self->target;
    *target = (levels_choice){.kind = !strcmp(text, "auto")      ? LEVELS_AUTO
                                      : !strcmp(text, "stretch") ? LEVELS_STRETCH
                                                                 : LEVELS_RANGE};
    if (target->kind != LEVELS_RANGE) return true;
    char low[64];
    const char *colon = strchr(text, ':');
    snprintf(low, sizeof low, "%.*s", colon ? (int)(colon - text) : 0, text);
    sample_range *range = &target->range;
    const bool valid = colon && parse_number(&(option){.target = &range->low, -FLT_MAX, FLT_MAX}, low, why) &&
                       parse_number(&(option){.target = &range->high, -FLT_MAX, FLT_MAX}, colon + 1, why);
    return (valid && range->low < range->high) ||
           fail(why, "expected auto, stretch, or LOW:HIGH with LOW the less, such as 0:4095");
}

bool parse_pages(const option *self, const char *text, failure *why) {
    return page_ranges_parse(self->target, text, why);
}

static bool complete_budget(image_options *image, int default_max_tokens, failure *why) {
    if (!image->max_tokens) image->max_tokens = MAX(default_max_tokens, image->min_tokens);
    if (!image->min_tokens) image->min_tokens = MIN(DEFAULT_MIN_TOKENS, image->max_tokens);
    return image->min_tokens <= image->max_tokens ||
           fail(why, "the option min_tokens %d is more than the option max_tokens %d", image->min_tokens,
                image->max_tokens);
}

bool media_options_complete(media_options *self, failure *why) {
    self->uses_default_budget = !self->image.min_tokens || !self->image.max_tokens;
    self->video.image = self->image;
    if (self->video.fps == 0) self->video.fps = DEFAULT_FPS;
    if (!self->video.max_frames) self->video.max_frames = DEFAULT_MAX_FRAMES;
    if (!self->document.dpi) self->document.dpi = DEFAULT_DPI;
    return complete_budget(&self->image, DEFAULT_MAX_TOKENS, why) &&
           complete_budget(&self->video.image, DEFAULT_VIDEO_MAX_TOKENS, why);
}
