// The commands. Each takes its own name as argv[0] and returns the exit status.
#pragma once
#include "base/messages.h"
#include "encoder/commands/options.h"
#include "encoder/commands/wording.h"

enum {
    EXIT_INPUT_FAILED = 1, // or `compare` found a difference
    EXIT_CANNOT_RUN = 2,   // the run could not start or go on
};

int command_bench(int argc, char **argv);
int command_check(int argc, char **argv);
int command_compare(int argc, char **argv);
int command_encode(int argc, char **argv);
int command_info(int argc, char **argv);
int command_pull(int argc, char **argv);
int command_serve(int argc, char **argv);
int command_synth(int argc, char **argv);
int command_view(int argc, char **argv);

// Says why, and returns EXIT_CANNOT_RUN.
static inline int cannot_run(const failure *why) {
    say_failure(why);
    return EXIT_CANNOT_RUN;
}

// The same, but EXIT_INPUT_FAILED for a failure of that kind.
static inline int input_failed_or_cannot_run(const failure *why) {
    const int status = cannot_run(why);
    return why->kind == FAILURE_INPUT ? EXIT_INPUT_FAILED : status;
}
