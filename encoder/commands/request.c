#include "encoder/commands/request.h"

#include "base/allocate.h"

#include <string.h>
#include <sys/param.h>

enum { MAX_SHARDS = 1000000 };

bool parse_format(const option *self, const char *text, failure *why) {
    return (*(const format **)self->target = format_named(text)) || fail(why, "expected %s", self->value);
}

// Other options may be given again to override them, but here that would drop inputs unnoticed.
bool parse_input(const option *self, const char *text, failure *why) {
    return *(const char **)self->target ? fail(why, "it can be given only once") : parse_text(self, text, why);
}

bool parse_stage(const option *self, const char *text, failure *why) {
    stage *stop = self->target;
    if (strncmp(text, "block", 5) != 0) {
        const option kinds = {.value = self->value, .target = &stop->kind};
        return parse_choice(&kinds, text, why);
    }
    stop->kind = STAGE_BLOCK;
    return (text[5] == ':' && read_integer(&stop->block, text + 6, 0, MAX_DEPTH - 1)) ||
           fail(why, "expected a block's number, from block:0 to block:23");
}

bool parse_pool(const option *self, const char *text, failure *why) {
    return (*(bool *)self->target = !strcmp(text, self->value)) || fail(why, "expected %s", self->value);
}

bool parse_shard(const option *self, const char *text, failure *why) {
    shard *share = self->target;
    char *index = copy_text(text), *count = index;
    strsep(&count, "/");
    const bool valid = count && read_integer(&share->count, count, 1, MAX_SHARDS) &&
                       read_integer(&share->index, index, 0, share->count - 1);
    free(index);
    return valid || fail(why, "expected I/N with I from 0 to N - 1, such as 0/4");
}

bool request_has_inputs(const request *self) {
    return self->sources.operand_count || self->sources.files_from || self->sources.frames;
}

bool request_complete(request *self, char **operands, int count, failure *why) {
    settings *how = &self->how;
    self->sources.operands = operands;
    self->sources.operand_count = count;
    self->engine.uses_default_budget = !how->image.min_tokens || !how->image.max_tokens;
    how->video.image = how->image;
    if (!how->video.image.max_tokens)
        how->video.image.max_tokens = MAX(DEFAULT_VIDEO_MAX_TOKENS, how->image.min_tokens);
    if (how->video.fps == 0) how->video.fps = DEFAULT_FPS;
    if (!how->video.max_frames) how->video.max_frames = DEFAULT_MAX_FRAMES;
    if (!image_options_complete(&how->image, why) || !image_options_complete(&how->video.image, why)) return false;

    for (int i = 0; i < count; i++)
        if (!*operands[i]) return fail(why, "an input's name is empty; is a shell variable unset?");
    if (self->sources.nul_separated && !self->sources.files_from)
        return fail(why, "-0 describes a list of paths; add --files-from - to read one from standard input");
    if (how->stop.kind == STAGE_PATCHES && (how->form.pool || how->form.normalize))
        return fail(why, "--stage patches gives pixels, which --pool and --normalize do not apply to");
    if (how->streams && how->stop.kind != STAGE_OUTPUT)
        return fail(why, "--streams lays out the final rows for the language model; leave out --stage");
    return true;
}

bool request_choose_format(request *self, const format *fallback, failure *why) {
    if (!self->kind) self->kind = fallback;
    return self->kind != &npy_format || self->how.form.type != TYPE_BF16 ||
           fail(why, "npy cannot hold bf16; use -f safetensors, or --dtype f16");
}
