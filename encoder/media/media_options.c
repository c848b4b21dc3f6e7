#include "encoder/media/media_options.h"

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
    return complete_budget(&self->image, DEFAULT_MAX_TOKENS, why) &&
           complete_budget(&self->video.image, DEFAULT_VIDEO_MAX_TOKENS, why);
}
