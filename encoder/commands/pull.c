// glmvis pull: downloads the weights.
#include "weights/pull.h"

#include "encoder/commands/commands.h"
#include "weights/table.h"
#include "weights/weights.h"

#include <omp.h>
#include <string.h>
#include <unistd.h>

// A terminal's line is redrawn often; a log gets a line now and then.
static const double REDRAW_SECONDS = 0.1, LOG_SECONDS = 10;

static void show_progress(const char *name, uint64_t done, uint64_t total) {
    static char current[NAME_MAX + 1];
    static double started, shown;
    static uint64_t done_at_start;
    const double now = omp_get_wtime();
    if (strcmp(name, current) != 0 || done < done_at_start) {
        snprintf(current, sizeof current, "%s", name);
        started = shown = now;
        done_at_start = done;
        say("downloading %s (%s)", name, total ? readable_bytes((double)total).text : "of unknown size");
    }
    if (now - shown < REDRAW_SECONDS || done == done_at_start || total < done) return;
    const bool is_terminal = isatty(STDERR_FILENO);
    if (!is_terminal && now - shown < LOG_SECONDS) return;
    shown = now;
    const double rate = (double)(done - done_at_start) / (now - started);
    char line[128];
    snprintf(line, sizeof line, "%s of %s, %s/s, %.0f s left", readable_bytes((double)done).text,
             readable_bytes((double)total).text, readable_bytes(rate).text, (double)(total - done) / rate);
    if (is_terminal)
        show_status(line);
    else
        say("%s", line);
}

static weights *download(failure *why) {
    file_path folder;
    const bool pulled = weights_pull(&folder, &(pull_observer){show_progress, say}, why);
    show_status("");
    return pulled ? weights_open(folder.text, why) : NULL;
}

static weights *take_from_cache(const char *variable, failure *why) {
    say("%s is set, so nothing is downloaded or checked against the hub", variable);
    weights *tower = weights_open_cached(why);
    if (!tower) fail(why, "the download cache has no usable weights; unset %s to download them", variable);
    return tower;
}

int command_pull(int argc, char **argv) {
    const syntax command = {
        .examples = "  glmvis pull                          download the weights, or finish or repair a download\n"
                    "  HF_HOME=/data/hf glmvis pull         keep them somewhere else\n",
        .operands = "",
        .description = "Downloads the vision tower of " OFFICIAL_REPOSITORY ", 1.3 GB, into the Hugging Face cache,\n"
                       "where the other commands find it, and prints its folder. HF_HOME moves the cache, HF_ENDPOINT\n"
                       "names a mirror, HF_TOKEN gives an access token, and HF_HUB_OFFLINE=1 forbids downloads.\n",
        .options = (const option[]){{0}},
    };
    options_parse(&command, argc, argv);
    failure why;
    const char *offline = pull_offline_variable();
    weights *tower = offline ? take_from_cache(offline, &why) : download(&why);
    if (!tower) return cannot_run(&why);
    say("%s, with fingerprint %s",
        weights_are_stand_in(tower) ? "the hub served stand-in weights, which only -m will use"
                                    : "the weights are ready",
        weights_fingerprint(tower));
    puts(weights_path(tower));
    weights_close(tower);
    return 0;
}
