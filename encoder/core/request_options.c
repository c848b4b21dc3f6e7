#include "encoder/core/request_options.h"

#include <string.h>

bool parse_stage(const option *self, const char *text, failure *why) {
    stage *stop = self->target;
    if (strncmp(text, "block", 5) != 0) {
        const option kinds = {.value = self->value, .target = &stop->kind};
        stop->block = 0;
        return parse_choice(&kinds, text, why);
    }
    stop->kind = STAGE_BLOCK;
    return (text[5] == ':' && read_integer(&stop->block, text + 6, 0, MAX_DEPTH - 1)) ||
           fail(why, "expected a block's number, from block:0 to block:23");
}

bool parse_pool(const option *self, const char *text, failure *why) {
    *(bool *)self->target = true;
    return !strcmp(text, self->value) || fail(why, "expected %s", self->value);
}

bool request_options_complete(request_options *self, failure *why) {
    if (self->stop.kind == STAGE_ALL) return fail(why, "only `glmvis encode` gives all stages at once; ask for each");
    if (self->stop.kind == STAGE_PATCHES && (self->form.pool || self->form.normalize))
        return fail(why, "the option stage patches gives pixels, which the options pool and normalize do not apply to");
    return media_options_complete(&self->media, why);
}
