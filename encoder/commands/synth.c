// glmvis synth: writes stand-in weights.
#include "encoder/commands/commands.h"
#include "weights/stand_in.h"
#include "weights/table.h"

#include <limits.h>
#include <signal.h>

static volatile sig_atomic_t caught;

static void catch_signal(int number) { caught = number; }
static bool was_signalled(void) { return caught != 0; }

int command_synth(int argc, char **argv) {
    stand_in_options stand_in = {.depth = OFFICIAL_DEPTH, .qk_gain = DEFAULT_QK_GAIN, .is_cancelled = was_signalled};
    const option options[] = {
        INTEGER_OPTION("--seed", &stand_in.seed, 0, INT_MAX, "which weights to draw (default: 0)"),
        INTEGER_OPTION("--depth", &stand_in.depth, 1, MAX_DEPTH,
                       "the number of blocks (default: 24, as the real tower)"),
        NUMBER_OPTION("--qk-gain", &stand_in.qk_gain, 0, 100,
                      "the typical gain of the q and k norms (default: 1.3);\n6 gives scores in the hundreds, for use "
                      "with --depth 2"),
        FLAG_OPTION(NULL, "--small-activations", &stand_in.small_activations,
                    "give every norm values so small that a wrong epsilon shows"),
        {0},
    };
    const syntax command = {
        .examples = "  glmvis synth stand-in/                  a tower of full size, 1.1 GB\n"
                    "  glmvis synth small/ --depth 2 --seed 7  a shallow one, for quick tests\n",
        .operands = "DIR",
        .least = 1,
        .most = 1,
        .description = "Writes seeded stand-in weights, the same bytes on every machine, for tests and benchmarks.\n"
                       "Their embeddings mean nothing. Use them with -m DIR.\n",
        .options = options,
    };
    options_parse(&command, argc, argv);
    failure why;
    // Ctrl-C takes effect once the unfinished gigabyte has been removed.
    const struct sigaction catching = {.sa_handler = catch_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &catching, NULL);
    sigaction(SIGTERM, &catching, NULL);
    const bool written = stand_in_write(argv[0], &stand_in, &why);
    if (caught) raise(caught);
    if (!written) return cannot_run(&why);
    say("wrote stand-in weights of depth %d to %s", stand_in.depth, argv[0]);
    return 0;
}
