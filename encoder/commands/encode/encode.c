// glmvis encode: chooses where the results go, and runs the pipeline.
#include "base/allocate.h"
#include "base/staged_file.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/encode/all_stages.h"
#include "encoder/commands/encode/pipeline.h"
#include "encoder/commands/request.h"
#include "encoder/store/manifest.h"

#include <omp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

// Static, since the pipeline's threads outlive the command.
static struct {
    request asked;
    char *own_output; // this shard's file
    inputs sources;
    engine *engine;
    glmvis_encoder *encoder;
    store *target;
} run;

static const option options[] = {
    ENCODE_OPTIONS(&run.asked),
    {0},
};

static const syntax command = {
    .examples = "  glmvis encode photo.jpg -o photo.npy              one image, as [tokens, 4096]\n"
                "  glmvis encode photos/ -o out/                     a file for each image; run it again to resume\n"
                "  glmvis encode photos/ --pool mean -o all.npy      one row for each image\n"
                "  glmvis encode more/ --pool mean -o all.npy        and add to them\n"
                "  find . -name '*.png' | glmvis encode --files-from - > all.jsonl\n"
                "  glmvis encode report.pdf --pages 1-3 -o out/      a file for each page\n"
                "  glmvis encode clip.mp4 -o clip.safetensors\n",
    .operands = "INPUT...",
    .most = ANY_NUMBER,
    .description = "Turns images into embeddings: one row of 4096 numbers for each cell of 28x28 pixels.\n"
                   "An INPUT is an image, a video, a PDF, a page such as doc.pdf/2, a folder, a tar file, or - for\n"
                   "standard input.\n",
    .options = options,
};

static bool check_not_an_input(const char *path, failure *why) {
    const bool is_input =
        inputs_include(&run.sources, path) || (run.engine && weights_include(engine_weights(run.engine), path));
    return !is_input || fail(why, OUTPUT_IS_INPUT, path);
}

static bool check_matrix_list(const char *path, failure *why) {
    char *list = format_text("%s" MATRIX_LIST, path);
    const bool is_free = check_not_an_input(list, why);
    free(list);
    return is_free;
}

typedef store *store_opener(const store_options *options, failure *why);

// For an output that is not a folder, and is or is not a regular file. Returns NULL if the results do not fit it.
static store_opener *choose_store(const store_options *wanted, bool is_file, failure *why) {
    const bool is_binary = !wanted->kind->is_text, over_matrix = is_file && is_matrix(wanted->path);
    if (is_file && is_binary && (over_matrix || !run.sources.is_single))
        return check_matrix_list(wanted->path, why) ? matrix_open : NULL;
    if (over_matrix)
        fail(why, "%s is the matrix of an earlier run; remove it, or write elsewhere", wanted->path);
    else if (run.asked.prune)
        fail(why, "--prune applies to a folder or a matrix, and this output is neither");
    else if (!is_binary || run.sources.is_single ||
             (wanted->settings->request.form.pool && wanted->kind == &raw_format))
        return stream_open;
    else
        fail(why,
             "several inputs cannot go down a pipe in %s, which would not say where each ends; use -o FILE, -f json, "
             "or --pool mean with -f raw",
             wanted->kind->name);
    return NULL;
}

static store *open_store(failure *why) {
    request *asked = &run.asked;
    store_options wanted = {.path = run.asked.output,
                            .kind = asked->kind,
                            .settings = &asked->settings,
                            .share = asked->sources.share,
                            .overwrite = run.asked.overwrite,
                            .prune = run.asked.prune,
                            .all_listed = !run.sources.open_ended && !run.sources.incomplete,
                            .is_live = run.sources.is_live};
    pipeline_connect(&wanted);
    store_opener *open_chosen = folder_open;
    if (!run.asked.into_folder) {
        const bool is_file = run.asked.output && !is_stream(run.asked.output);
        if (is_file) wanted.path = run.sources.output = run.own_output = shard_path(wanted.share, run.asked.output);
        if (run.asked.output && !check_not_an_input(wanted.path, why)) return NULL;
        if (is_file && !check_belongs_to_no_store(wanted.path, why)) return NULL;
        if (!run.asked.output && isatty(STDOUT_FILENO)) wanted.kind = &preview_format;
        open_chosen = choose_store(&wanted, is_file, why);
    }
    if (!open_chosen || (open_chosen != stream_open && !settings_identify(&asked->settings, run.engine, why)))
        return NULL;
    return open_chosen(&wanted, why);
}

static bool start_encoder(failure *why) {
    const request_options *wanted = &run.asked.settings.request;
    if (wanted->stop.kind != STAGE_PATCHES) {
        run.engine = engine_start(&run.asked.engine, why);
        if (!run.engine) return false;
    }
    run.encoder = scheduler_start(run.engine, omp_get_max_threads(), why);
    return run.encoder && scheduler_accepts(run.encoder, wanted, why);
}

// With nothing to encode, the output is left untouched.
static int report_nothing_found(void) {
    for (input item; inputs_next(&run.sources, &item); input_free(&item))
        say("%s: %s", input_shown_path(&item), item.error);
    failure why;
    const bool any_failed = run.sources.listed.count;
    if (!any_failed && !inputs_any_found(&run.sources, &why)) say_failure(&why);
    passed_over_report(&run.sources.passed_over, run.asked.quiet);
    return any_failed ? EXIT_INPUT_FAILED : EXIT_CANNOT_RUN;
}

static void report_on_other_results(const store_report *report) {
    if (report->kept && !run.asked.quiet)
        say("kept the rows of %zu earlier input%s that this run did not name", report->kept,
            report->kept == 1 ? "" : "s");
    if (report->pruned && !run.asked.quiet)
        say("removed %zu earlier result%s", report->pruned, report->pruned == 1 ? "" : "s");
    if (report->lost)
        say("inputs whose rows were damaged, and are left out until a run names them again: %zu", report->lost);
    if (report->prune_withheld) say("nothing was pruned, since an input could not be listed, found or given its name");
}

static void say_how_to_go_on(void) {
    if (!run.asked.overwrite || run.target->overwrite_resumes)
        say("stopped; the same command goes on from here");
    else
        say("stopped; the same command would start over, and without --overwrite it encodes only what has no result");
}

static int conclude(const pipeline_outcome *outcome) {
    const progress *counts = &outcome->counts;
    const bool stopped = outcome->stopped;
    if (stopped && !outcome->signal) say_failure(&outcome->why);
    report_on_other_results(&outcome->report);
    const bool has_news = counts->failed || (!run.asked.quiet && counts->encoded + counts->finished_before);
    if (!run.sources.is_single && has_news && (!stopped || run.target->resumable)) progress_summarise(counts);
    if (run.sources.is_single && counts->finished_before && !run.asked.quiet)
        say("already finished; --overwrite redoes it");
    if (stopped && counts->encoded && run.target->resumable && !outcome->report.needs_other_command) say_how_to_go_on();
    if (!stopped && counts->encoded && run.target->options.kind == &preview_format)
        say("that is a preview; keep the embedding with -o FILE.npy, or pipe it to get JSON");
    if (outcome->has_seen_all) passed_over_report(&run.sources.passed_over, run.asked.quiet);
    // Dying of the signal tells a calling shell to stop too.
    if (outcome->signal) {
        signal(outcome->signal, SIG_DFL);
        raise(outcome->signal);
    }
    return stopped ? EXIT_CANNOT_RUN : counts->failed ? EXIT_INPUT_FAILED : 0;
}

// Progress would break into results that go to the same terminal, and a waiting script has no use for it.
static bool wants_progress(void) {
    return !run.asked.quiet && isatty(STDERR_FILENO) &&
           (run.target->disk || (!isatty(STDOUT_FILENO) && !run.sources.is_live));
}

static int encode(char **operands, int count) {
    failure why;
    if (!request_complete(&run.asked, operands, count, &why)) return cannot_run(&why);
    if (run.asked.all_stages) return encode_all_stages(&run.asked, run.asked.output);
    if (!request_choose_format(&run.asked, &json_format, &why)) return cannot_run(&why);
    if (!request_has_inputs(&run.asked)) {
        say("name an image or a folder, as in `glmvis encode photo.jpg -o photo.npy`");
        return EXIT_CANNOT_RUN;
    }
    if (!start_encoder(&why) || !inputs_open(&run.sources, &run.asked.sources, &why)) return cannot_run(&why);
    if (!run.sources.found && !run.sources.open_ended) return report_nothing_found();
    run.target = open_store(&why);
    if (!run.target) return cannot_run(&why);
    pipeline_outcome outcome;
    pipeline_run(&outcome, &(pipeline_options){&run.sources, run.target, &run.asked.settings, run.encoder, run.engine,
                                               wants_progress()});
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
