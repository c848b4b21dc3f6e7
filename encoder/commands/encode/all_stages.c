// One forward pass, whose stages go to the file as they come: all of them together can take gigabytes.
#include "encoder/commands/encode/all_stages.h"

#include "base/staged_file.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/encode/pipeline.h"
#include "encoder/commands/still.h"
#include "encoder/formats/stages.h"

#include <stdlib.h>
#include <unistd.h>

static bool check_request(request *asked, const char *path, failure *why) {
    const output_form *form = &asked->settings.request.form;
    const input_options *sources = &asked->sources;
    if (sources->operand_count != 1 || sources->files_from || sources->frames || sources->share.count)
        return fail(why, "--stage all takes one image");
    if (form->pool || form->normalize || asked->settings.streams)
        return fail(why, "--stage all gives the values as they are; leave out --pool, --normalize and --streams");
    if (asked->prune) return fail(why, "--prune applies to a folder or a matrix, and --stage all writes neither");
    const bool is_file = path && !is_stream(path);
    const format *kind = asked->kind ? asked->kind : is_file ? format_of_path(path) : &safetensors_format;
    if (kind != &safetensors_format || (is_file && !format_of_path(path)) || (!path && isatty(STDOUT_FILENO)))
        return fail(why, "--stage all writes one safetensors file; add -o stages.safetensors");
    if (is_file && is_matrix(path))
        return fail(why, "%s is the matrix of an earlier run; remove it, or write elsewhere", path);
    if (is_file && same_file_at(path, sources->operands[0])) return fail(why, OUTPUT_IS_INPUT, path);
    return !is_file || check_belongs_to_no_store(path, why);
}

static bool load_image(canvas *pixels, description *what, const request *asked, failure *why) {
    const char *path = asked->sources.operands[0];
    still image;
    if (!still_load_path(&image, path, &asked->settings.request.media, why)) return false;
    *pixels = image.pixels;
    const image_plan sizes = {image.part.size.width, image.part.size.height, pixels->width, pixels->height,
                              .deep = image.plan.uses_levels};
    describe_image(what, path, &sizes, &asked->settings);
    return true;
}

static bool write_patches(output *out, const canvas *pixels, failure *why) {
    const value_type type = out->settings->request.form.type;
    const size_t bytes = values_bytes(type, out->what->rows * CELL_PATCHES * PATCH_VALUES);
    void *patches = malloc(bytes);
    if (!patches) return fail_out_of_memory(why);
    const bool written = canvas_to_stored_patches(patches, type, pixels, why) && output_bytes(out, patches, bytes, why);
    free(patches);
    return written;
}

static bool write_stage(void *context, stage reached, const embedding *result, failure *why) {
    output *out = context;
    if (result->finite) return output_bytes(out, result->values, embedding_bytes(result), why);
    const char *remedy = result->form.type == TYPE_F16                 ? "try --dtype f32"
                         : out->settings->arithmetic == PRECISION_HALF ? "try --precision exact"
                                                                       : "run `glmvis check` on the weights";
    return fail_as(why, FAILURE_INPUT, "%s: the values at %s are not finite; %s", out->what->path,
                   stage_name_of(stage_number(reached)).text, remedy);
}

static bool write_stages(output *out, engine *running, const canvas *pixels, failure *why) {
    tower *loaded = engine_tower(running, why);
    tower_job *job = loaded ? tower_job_open(loaded, why) : NULL;
    const bool written = job && stages_begin(out, engine_model(running)->depth, why) &&
                         write_patches(out, pixels, why) &&
                         tower_trace(job, pixels, out->settings->request.form.type, write_stage, out, why) &&
                         weights_are_intact(engine_weights(running), why) && output_end(out, NULL, why);
    tower_job_close(job);
    return written;
}

static bool write_file(const char *path, output out, engine *running, const canvas *pixels, failure *why) {
    staged_file file = {.descriptor = STDOUT_FILENO, .path = "standard output"};
    if (path && weights_include(engine_weights(running), path)) return fail(why, OUTPUT_IS_INPUT, path);
    if (path && !staged_file_open(&file, path, why)) return false;
    out.descriptor = file.descriptor;
    out.name = file.path;
    const bool written = write_stages(&out, running, pixels, why);
    if (path && !written) staged_file_discard(&file);
    return written && (!path || staged_file_commit(&file, why));
}

int encode_all_stages(request *asked, const char *path) {
    failure why;
    encode_settings *settings = &asked->settings;
    engine *running = check_request(asked, path, &why) ? engine_start(&asked->engine, &why) : NULL;
    if (!running) return cannot_run(&why);
    canvas pixels = {0};
    description what;
    bool written =
        (!settings->request.media.uses_default_budget || weights_check_default_budget(engine_weights(running), &why)) &&
        (load_image(&pixels, &what, asked, &why) || failure_classify(&why, FAILURE_INPUT)) &&
        settings_identify(settings, running, &why);
    what.arithmetic = settings->arithmetic;
    const output out = {.kind = &safetensors_format, .settings = settings, .what = &what, .start = AT_POSITION};
    written = written && write_file(path, out, running, &pixels, &why);
    canvas_free(&pixels);
    engine_close(running);
    return written ? 0 : input_failed_or_cannot_run(&why);
}
