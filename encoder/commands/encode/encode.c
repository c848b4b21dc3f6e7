// glmvis encode: chooses where the results go, and runs the pipeline.
#include "base/allocate.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/encode/pipeline.h"
#include "encoder/commands/request.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

// Static, since the pipeline's threads outlive the command.
static struct {
    request asked;
    const char *output;
    bool overwrite, quiet, into_folder;
    char *own_output; // this shard's file
    inputs sources;
    engine *motor;
    destination *target;
} run;

static const option options[] = {
    TEXT_OPTION("-o", "--output", "PATH", &run.output,
                "a file, if it ends in .json .jsonl .npy .safetensors .f32 .raw or .bin;\n"
                "otherwise a folder (default: standard output)"),
    REQUEST_OPTIONS(&run.asked),
    FLAG_OPTION(NULL, "--overwrite", &run.overwrite,
                "redo finished images, or replace results made with other settings"),
    FLAG_OPTION("-q", "--quiet", &run.quiet, "show no progress"),
    {0},
};

static const syntax command = {
    .examples = "  glmvis encode photo.jpg -o photo.npy              one image, as [tokens, 4096]\n"
                "  glmvis encode photos/ -o out/                     a file for each image; run it again to resume\n"
                "  glmvis encode photos/ --pool mean -o all.npy      one row for each image\n"
                "  find . -name '*.png' | glmvis encode --files-from - > all.jsonl\n"
                "  glmvis encode clip.mp4 -o clip.safetensors\n",
    .operands = "INPUT...",
    .most = ANY_NUMBER,
    .description = "Turns images into embeddings: one row of 4096 numbers for each cell of 28x28 pixels.\n"
                   "An INPUT is an image, a folder, a tar file, a video, or - for an image on standard input.\n",
    .options = options,
};

static bool choose_format(failure *why) {
    if (run.output && (!strcmp(run.output, "-") || !strcmp(run.output, "/dev/stdout"))) run.output = NULL;
    if (!run.output) return request_choose_format(&run.asked, &json_format, why);
    struct stat status;
    const bool exists = stat(run.output, &status) == 0;
    const format *implied = format_of_path(run.output);
    run.into_folder = exists && S_ISDIR(status.st_mode) ? true : !implied && !is_stream(run.output);
    if (run.into_folder && exists && !S_ISDIR(status.st_mode))
        return fail(why, "%s is a file, but not of a kind that glmvis writes; name a folder, or a file such as out.npy",
                    run.output);
    if (implied && !run.into_folder && run.asked.how.form.type != TYPE_F32 &&
        !strcasecmp(strrchr(run.output, '.'), ".f32"))
        return fail(why, "%s: 16-bit values under that name would be read as float32; end it with .raw", run.output);
    return request_choose_format(&run.asked, run.into_folder ? &npy_format : implied ? implied : &json_format, why);
}

static bool holds_weights(const char *path) {
    struct stat target, status;
    if (!run.motor || stat(path, &target)) return false;
    const char *model = weights_path(engine_weights(run.motor));
    char *inside = format_text("%s/%s", model, basename(path));
    const bool holds =
        (stat(model, &status) == 0 && same_file(&target, &status)) ||
        (format_of_path(path) == &safetensors_format && stat(inside, &status) == 0 && same_file(&target, &status));
    free(inside);
    return holds;
}

static destination *open_destination(failure *why) {
    request *asked = &run.asked;
    destination_options wanted = {run.output, asked->kind, &asked->how, &run.sources, run.overwrite};
    if (run.into_folder) return settings_identify(&asked->how, run.motor, why) ? folder_open(&wanted, why) : NULL;

    const bool is_file = run.output && !is_stream(run.output);
    if (is_file) wanted.path = run.sources.output = run.own_output = shard_path(asked->sources.share, run.output);
    if (run.output && (inputs_include(&run.sources, wanted.path) || holds_weights(wanted.path)))
        return fail(why, OUTPUT_IS_INPUT, wanted.path), NULL;
    if (!run.output && isatty(STDOUT_FILENO)) wanted.kind = &preview_format;

    const bool as_stream = run.sources.is_single || wanted.kind->is_text;
    const bool over_matrix = is_file && is_matrix(wanted.path);
    const bool can_be_matrix = asked->how.form.pool && !wanted.kind->is_text;
    if (as_stream && over_matrix && !(can_be_matrix && run.overwrite))
        return fail(why, "%s is the matrix of an earlier run; %s, or write elsewhere", wanted.path,
                    can_be_matrix ? "add --overwrite to leave only this row in it" : "remove it"),
               NULL;
    if (as_stream && !over_matrix) return stream_open(&wanted, why);
    if (!asked->how.form.pool)
        return fail(why, "one %s file holds one image's tokens; for several, use -o FOLDER/, -f json or --pool mean",
                    wanted.kind->name),
               NULL;
    if (is_file) return settings_identify(&asked->how, run.motor, why) ? matrix_open(&wanted, why) : NULL;
    if (wanted.kind == &raw_format) return stream_open(&wanted, why);
    return fail(why, "a matrix in %s cannot go down a pipe, since its size comes first; use -o FILE or -f raw",
                wanted.kind->name),
           NULL;
}

static bool start_engine(failure *why) {
    const stage stop = run.asked.how.stop;
    if (stop.kind == STAGE_PATCHES) return true;
    run.motor = engine_start(&run.asked.engine, why);
    if (!run.motor) return false;
    const int depth = weights_model(engine_weights(run.motor))->depth;
    return stop.kind != STAGE_BLOCK || stop.block < depth ||
           fail(why, "--stage block:%d: these weights have blocks 0 to %d", stop.block, depth - 1);
}

// With nothing to encode, the destination is left untouched.
static int report_nothing_found(void) {
    for (input item; inputs_next(&run.sources, &item); input_free(&item)) say("%s: %s", item.path, item.error);
    failure why;
    return run.sources.listed.count ? EXIT_INPUT_FAILED : (inputs_any_found(&run.sources, &why), cannot_run(&why));
}

static int conclude(pipeline_outcome *outcome) {
    const progress *counts = &outcome->counts;
    failure *why = &outcome->why, closing;
    bool stopped = outcome->stopped;
    if (!stopped && run.sources.broken.text[0]) stopped = true, *why = run.sources.broken;
    if (!stopped && !counts->failed) stopped = !inputs_any_found(&run.sources, why);
    // An earlier file is not replaced by one that holds nothing because every input failed.
    const bool all_failed = counts->failed && !counts->encoded && !counts->finished_before;
    const bool closed = run.target->close(run.target, !stopped && (run.into_folder || !all_failed), &closing);
    if (!closed && !stopped) stopped = true, *why = closing;

    if (stopped && !outcome->signal) say("%s", why->text);
    const bool has_news = counts->failed || (!run.quiet && counts->encoded + counts->finished_before);
    if (!run.sources.is_single && has_news && (!stopped || run.target->resumable)) progress_summarise(counts);
    if (run.sources.is_single && counts->finished_before && !run.quiet) say("already finished; --overwrite redoes it");
    if (stopped && counts->encoded && run.target->resumable) say("stopped; the same command goes on from here");
    if (!stopped && counts->encoded && run.target->kind == &preview_format)
        say("that is a preview; keep the embedding with -o FILE.npy, or pipe it to get JSON");
    // Dying of the signal tells a calling shell to stop too.
    if (outcome->signal) signal(outcome->signal, SIG_DFL), raise(outcome->signal);
    return stopped ? EXIT_CANNOT_RUN : counts->failed ? EXIT_INPUT_FAILED : 0;
}

static int encode(char **operands, int count) {
    failure why;
    if (!request_complete(&run.asked, operands, count, &why) || !choose_format(&why)) return cannot_run(&why);
    if (!request_has_inputs(&run.asked))
        return say("name an image or a folder, as in `glmvis encode photo.jpg -o photo.npy`"), EXIT_CANNOT_RUN;
    if (!start_engine(&why) || !inputs_open(&run.sources, &run.asked.sources, &why)) return cannot_run(&why);
    if (!run.sources.found && !run.sources.open_ended) return report_nothing_found();
    run.target = open_destination(&why);
    if (!run.target) return cannot_run(&why);

    // Progress would break into results that go to the same terminal, and a waiting script has no use for it.
    const bool show_progress = !run.quiet && isatty(STDERR_FILENO) && (run.target->path || !isatty(STDOUT_FILENO)) &&
                               (run.target->path || !run.sources.is_live);
    pipeline_outcome outcome;
    pipeline_run(&outcome, &(pipeline_options){&run.sources, run.target, &run.asked.how, run.motor, show_progress});
    return conclude(&outcome);
}

// NOLINTNEXTLINE(bugprone-reserved-identifier): LeakSanitizer's check, which _exit would pass by
void __lsan_do_leak_check(void) __attribute__((weak));

int command_encode(int argc, char **argv) {
    run.asked = DEFAULT_REQUEST;
    const int status = encode(argv, options_parse(&command, argc, argv));
    // The system takes back the device and the memory faster than the libraries' own teardown would.
    if (__lsan_do_leak_check) __lsan_do_leak_check();
    _exit(status);
}
