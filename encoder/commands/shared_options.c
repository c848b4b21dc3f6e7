#include "encoder/commands/shared_options.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

bool parse_device(const option *self, const char *text, failure *why) {
    tower_options *target = self->target;
    target->device = !strcmp(text, "auto") ? DEVICE_AUTO : !strcmp(text, "cpu") ? DEVICE_CPU : DEVICE_CUDA;
    target->device_index = 0;
    return target->device != DEVICE_CUDA || !strcmp(text, "cuda") ||
           (!strncmp(text, "cuda:", 5) && read_integer(&target->device_index, text + 5, 0, INT_MAX)) ||
           fail(why, "expected auto, cpu, cuda, or a card's number as in cuda:1");
}

bool parse_background(const option *self, const char *text, failure *why) {
    image_options *target = self->target;
    if (!strcmp(text, "auto")) return target->background = BACKGROUND_AUTO, true;
    if (!strcmp(text, "drop")) return target->background = BACKGROUND_DROP, true;
    text += *text == '#';
    if (strlen(text) != 6 || strspn(text, "0123456789abcdefABCDEF") != 6)
        return fail(why, "expected auto, drop, or a colour of six hex digits such as ffffff");
    const unsigned long colour = strtoul(text, NULL, 16);
    for (int channel = 0; channel < 3; channel++) target->colour[channel] = (uint8_t)(colour >> (16 - 8 * channel));
    target->background = BACKGROUND_COLOUR;
    return true;
}

bool image_options_complete(image_options *image, failure *why) {
    if (!image->max_tokens) image->max_tokens = MAX(DEFAULT_MAX_TOKENS, image->min_tokens);
    if (!image->min_tokens) image->min_tokens = MIN(DEFAULT_MIN_TOKENS, image->max_tokens);
    return image->min_tokens <= image->max_tokens ||
           fail(why, "--min-tokens %d is more than --max-tokens %d", image->min_tokens, image->max_tokens);
}
