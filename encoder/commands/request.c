#include "encoder/commands/request.h"

#include "base/allocate.h"
#include "base/staged_file.h"

#include <string.h>

enum { MAX_SHARDS = 1000000 };

bool parse_format(const option *self, const char *text, failure *why) {
    return (*(const format **)self->target = format_named(text)) || fail(why, "expected %s", self->value);
}

// Other options may be given again to override them, but here that would drop inputs unnoticed.
bool parse_input(const option *self, const char *text, failure *why) {
    return *(const char **)self->target ? fail(why, "it can be given only once") : parse_text(self, text, why);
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
    encode_settings *settings = &self->settings;
    self->sources.operands = operands;
    self->sources.operand_count = count;
    self->sources.pages = &settings->request.media.document.pages;
    if (self->output && (!strcmp(self->output, "-") || !strcmp(self->output, "/dev/stdout"))) self->output = NULL;
    self->all_stages = settings->request.stop.kind == STAGE_ALL;
    if (self->all_stages) settings->request.stop.kind = STAGE_OUTPUT;
    if (!request_options_complete(&settings->request, why)) return false;

    for (int i = 0; i < count; i++)
        if (!*operands[i]) return fail(why, "an input's name is empty; is a shell variable unset?");
    if (self->sources.nul_separated && !self->sources.files_from)
        return fail(why, "-0 describes a list of paths; add --files-from - to read one from standard input");
    return true;
}

static bool settle_format(request *self, const format *fallback, failure *why) {
    if (!self->kind) self->kind = fallback;
    return settings_check(&self->settings, self->kind, why);
}

bool settings_check(const encode_settings *settings, const format *kind, failure *why) {
    if (settings->streams && settings->request.stop.kind != STAGE_OUTPUT)
        return fail(why,
                    "the option streams lays out the final rows for the language model; leave out the option stage");
    return kind != &npy_format || settings->request.form.type != TYPE_BF16 ||
           fail(why, "npy cannot hold bf16; use the option format safetensors, or the option dtype f16");
}

bool request_choose_format(request *self, const format *on_standard_output, failure *why) {
    if (!self->output) return settle_format(self, on_standard_output, why);
    struct stat status;
    const bool exists = stat(self->output, &status) == 0;
    const format *implied = format_of_path(self->output);
    self->into_folder = exists && S_ISDIR(status.st_mode) ? true : !implied && !is_stream(self->output);
    if (self->into_folder && !exists && is_other_format(self->output))
        return fail(why,
                    "%s: glmvis does not write that format. It writes .npy, .safetensors, .json, .jsonl and raw values "
                    "(.f32, .raw, .bin); for a folder of this name, end it with /",
                    self->output);
    if (self->into_folder && exists && !S_ISDIR(status.st_mode))
        return fail(why,
                    "%s is a file, but not of a kind that glmvis writes; name a folder, or a .npy, .safetensors, "
                    ".json, .jsonl or .raw file",
                    self->output);
    if (implied && !self->into_folder && self->settings.request.form.type != TYPE_F32 &&
        !strcasecmp(strrchr(self->output, '.'), ".f32"))
        return fail(why, "%s: 16-bit values under that name would be read as float32; end it with .raw", self->output);
    return settle_format(self, self->into_folder ? &npy_format : implied ? implied : &json_format, why);
}

bool settings_identify(encode_settings *settings, engine *started, failure *why) {
    if (!started || settings->fingerprint) return true;
    const char *fingerprint = weights_fingerprint(engine_weights(started));
    const backend *device = engine_backend(started, why);
    if (!device || !weights_are_intact(engine_weights(started), why)) return false;
    settings->fingerprint = fingerprint;
    settings->stand_in = weights_are_stand_in(engine_weights(started));
    settings->block_epsilon = engine_model(started)->block_epsilon;
    settings->backend = device->kind;
    settings->arithmetic = device->arithmetic;
    return true;
}
