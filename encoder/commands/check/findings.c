// Hashes the weights, and runs each picture through several towers. A GPU holds at most two of them at once.
#include "encoder/commands/check/findings.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/commands/check/pictures.h"
#include "encoder/commands/still.h"
#include "kernels/score_bound.h"
#include "weights/weights.h"

#include <math.h>
#include <sys/param.h>

static const stage OUTPUT = {STAGE_OUTPUT, 0};

typedef struct {
    tower *device;
    tower_job *job;
} runner;

typedef struct {
    sample_picture picture;
    canvas small;          // of at most CPU_TOKENS
    embedding small_exact; // its result
} subject;

typedef struct {
    findings *found;
    const check_options *options;
    const model *weights;
    subject *subjects; // a growing array, in step with found->pictures
} session;

static bool hash_files(findings *found, const weights *source, failure *why) {
    for (int i = 0; weights_file(source, i); i++) {
        file_findings file = {.path = copy_text(weights_file(source, i))};
        char *real = realpath(file.path, NULL);
        if (real && strlen(basename(real)) == SHA256_DIGITS) digest_parse(&file.named_for, basename(real));
        free(real);
        arrput(found->files, file);
        if (!digest_file(&arrlast(found->files).sha256, file.path, NULL, why)) return false;
    }
    return true;
}

static bool describe_weights(findings *found, weights *source, failure *why) {
    const model *tensors = weights_model(source);
    found->weights_path = copy_text(weights_path(source));
    found->fingerprint = copy_text(weights_fingerprint(source));
    found->stand_in = weights_are_stand_in(source);
    found->depth = tensors->depth;
    found->epsilon = tensors->rms_epsilon;
    for (int block = 0; block < tensors->depth; block++)
        found->score_bounds[block] = score_bound(&tensors->blocks[block]);
    return hash_files(found, source, why);
}

static bool load(canvas *out, const sample_picture *picture, int max_tokens, failure *why) {
    media_options budget = {.image.max_tokens = max_tokens};
    still image;
    if (!media_options_complete(&budget, why) || !still_load(&image, &picture->source, &budget, why))
        return fail_as(why, FAILURE_INPUT, "%s: %s", picture->name, why->text);
    *out = image.pixels;
    return true;
}

static bool add_subject(session *self, sample_picture picture, failure *why) {
    const int asked = self->options->max_tokens;
    subject next = {.picture = picture};
    if (!load(&next.small, &picture, asked ? MIN(asked, CPU_TOKENS) : CPU_TOKENS, why)) return false;
    arrput(self->subjects, next);
    arrput(self->found->pictures, ((picture_findings){.name = picture.name, .is_flat = picture.is_flat}));
    return true;
}

static bool choose_subjects(session *self, failure *why) {
    const check_options *options = self->options;
    sample_picture samples[SAMPLE_PICTURES];
    sample_pictures(samples);
    for (int i = 0; i < (options->image_count ? 1 : SAMPLE_PICTURES); i++)
        if (!add_subject(self, samples[i], why)) return false;
    for (char **path = options->images; path != options->images + options->image_count; path++)
        if (!add_subject(self, (sample_picture){*path, .source.path = *path}, why)) return false;
    return true;
}

static bool hash_patches(digest *out, const canvas *pixels, failure *why) {
    const embedding patches = embedding_of(pixels, (stage){STAGE_PATCHES, 0}, (output_form){0});
    float *values = allocate(embedding_bytes(&patches));
    canvas_to_patches(values, pixels);
    const bool hashed = digest_sha256(out, values, embedding_bytes(&patches), why);
    free(values);
    return hashed;
}

// After a success, why->text is as tower_open leaves it. Close it in either case.
static bool runner_open(runner *self, tower_options options, precision arithmetic, const model *weights, failure *why) {
    options.arithmetic = arithmetic;
    self->device = tower_open(&options, why);
    self->job = self->device && tower_load(self->device, weights, why) ? tower_job_open(self->device, why) : NULL;
    return self->job;
}

static void runner_close(runner *self) {
    tower_job_close(self->job);
    tower_close(self->device);
}

static bool make_room(embedding *result, const canvas *pixels, failure *why) {
    *result = embedding_of(pixels, OUTPUT, (output_form){0});
    result->values = malloc(embedding_bytes(result));
    return result->values || fail_out_of_memory(why);
}

// The caller frees the values in either case.
static bool encode(embedding *result, const runner *on, const canvas *pixels, failure *why) {
    return make_room(result, pixels, why) &&
           tower_encode(on->job, &(tower_batch){pixels, result, 1, .stop = OUTPUT}, why);
}

static bool measure_run(picture_findings *found, other_run run, const runner *on, const canvas *pixels,
                        const embedding *exact, failure *why) {
    embedding other;
    const bool encoded = encode(&other, on, pixels, why);
    const size_t count = (size_t)exact->rows * exact->columns;
    const stored_array pair[] = {{exact->values, TYPE_F32, .count = count}, {other.values, TYPE_F32, .count = count}};
    if (encoded) found->from_exact[run] = difference_of(NULL, pair, OUT_WIDTH);
    found->overflowed |= other.redone;
    free(other.values);
    return encoded;
}

typedef struct {
    picture_findings *found;
    embedding output;
} traced_picture;

static bool note_stage(void *context, stage reached, const embedding *result, failure *why) {
    (void)why;
    traced_picture *self = context;
    const float *values = result->values;
    float largest = result->finite ? 0 : INFINITY;
    for (size_t i = 0; i < (size_t)result->rows * result->columns; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    self->found->largest[stage_number(reached)] = largest;
    if (reached.kind == STAGE_OUTPUT) memcpy(self->output.values, values, embedding_bytes(result));
    return true;
}

static bool measure_on_device(session *self, long index, const runner *exact, const runner *half, failure *why) {
    subject *next = &self->subjects[index];
    const int usual = self->found->made[RUN_CPU] ? DEFAULT_MAX_TOKENS : CPU_TOKENS;
    canvas pixels;
    if (!load(&pixels, &next->picture, self->options->max_tokens ? self->options->max_tokens : usual, why))
        return false;
    traced_picture trace = {.found = &self->found->pictures[index]};
    bool measured =
        make_room(&trace.output, &pixels, why) && tower_trace(exact->job, &pixels, TYPE_F32, note_stage, &trace, why) &&
        (!self->found->made[RUN_HALF] || measure_run(trace.found, RUN_HALF, half, &pixels, &trace.output, why));
    trace.found->tokens = trace.output.rows;
    if (pixels.width == next->small.width && pixels.height == next->small.height) {
        next->small_exact = trace.output;
    } else {
        free(trace.output.values);
        measured = measured && encode(&next->small_exact, exact, &next->small, why);
    }
    canvas_free(&pixels);
    return measured;
}

static bool run_in_both_precisions(session *self, failure *why) {
    findings *found = self->found;
    runner exact = {0}, half = {0};
    bool measured = runner_open(&exact, self->options->tower, PRECISION_EXACT, self->weights, why) &&
                    runner_open(&half, self->options->tower, PRECISION_HALF, self->weights, why);
    if (measured) {
        found->no_gpu = *why;
        found->device = copy_text(tower_backend(exact.device)->name);
        found->made[RUN_HALF] = tower_backend(half.device)->arithmetic == PRECISION_HALF;
        found->made[RUN_CPU] = strcmp(tower_backend(exact.device)->kind, "cpu") != 0;
    }
    for (long i = 0; measured && i < arrlen(self->subjects); i++)
        measured = measure_on_device(self, i, &exact, &half, why);
    runner_close(&half);
    runner_close(&exact);
    return measured;
}

static bool run_small_pictures(session *self, other_run run, tower_options device, const model *weights, failure *why) {
    if (!self->found->made[run]) return true;
    runner other = {0};
    bool measured = runner_open(&other, device, PRECISION_EXACT, weights, why);
    for (long i = 0; measured && i < arrlen(self->subjects); i++) {
        const subject *next = &self->subjects[i];
        measured = measure_run(&self->found->pictures[i], run, &other, &next->small, &next->small_exact, why);
    }
    runner_close(&other);
    return measured;
}

bool findings_measure(findings *out, const check_options *options, failure *why) {
    *out = (findings){0};
    weights *source = weights_open(options->model, why);
    if (!source) return false;
    session self = {out, options, .weights = weights_model(source)};
    model as_in_vllm = *self.weights;
    as_in_vllm.block_epsilon = VLLM_BLOCK_EPSILON;
    out->made[RUN_VLLM_EPSILON] = self.weights->block_epsilon != VLLM_BLOCK_EPSILON;
    const bool measured =
        choose_subjects(&self, why) && describe_weights(out, source, why) &&
        hash_patches(&out->patches_sha256, &self.subjects[0].small, why) && run_in_both_precisions(&self, why) &&
        run_small_pictures(&self, RUN_CPU, (tower_options){.device = DEVICE_CPU}, self.weights, why) &&
        run_small_pictures(&self, RUN_VLLM_EPSILON, options->tower, &as_in_vllm, why) &&
        weights_are_intact(source, why);
    for (long i = 0; i < arrlen(self.subjects); i++) {
        canvas_free(&self.subjects[i].small);
        free(self.subjects[i].small_exact.values);
    }
    arrfree(self.subjects);
    weights_close(source);
    return measured;
}

void findings_free(findings *self) {
    for (long i = 0; i < arrlen(self->files); i++) free(self->files[i].path);
    arrfree(self->files);
    arrfree(self->pictures);
    free(self->weights_path);
    free(self->fingerprint);
    free(self->device);
}
