// glmvis check: whether this machine and these weights give the right results.
#include "encoder/commands/check/report.h"
#include "encoder/commands/commands.h"

#include <unistd.h>

int command_check(int argc, char **argv) {
    engine_options engine = DEFAULT_ENGINE_OPTIONS;
    int max_tokens = 0;
    bool json = false;
    const option options[] = {
        MODEL_AND_DEVICE_OPTIONS(&engine),
        INTEGER_OPTION("--max-tokens", &max_tokens, DEFAULT_MIN_TOKENS, MAX_BATCH_TOKENS,
                       "shrink a picture of more tokens (default: 8000 on a GPU, 64 on the CPU)"),
        FLAG_OPTION(NULL, "--json", &json, "print every figure as one JSON object, to attach to a bug report"),
        {0},
    };
    const syntax command = {
        .examples = "  glmvis check                       with built-in pictures\n"
                    "  glmvis check scan.png photo.jpg    with your own\n"
                    "  glmvis check --json > report.json\n",
        .operands = "[IMAGE...]",
        .most = ANY_NUMBER,
        .description = "Checks the weights against published hashes and a known answer, 16 bits against exact\n"
                       "precision, and the GPU against the CPU. The exit status is 1 if a point fails.\n",
        .options = options,
    };
    const int count = options_parse(&command, argc, argv);
    if (isatty(STDERR_FILENO)) show_status("checking...");
    findings found;
    failure why;
    const bool measured =
        findings_measure(&found, &(check_options){engine.model, engine.tower, max_tokens, argv, count}, &why);
    show_status("");
    point points[POINTS];
    if (measured) {
        judge_points(points, &found, &PUBLISHED);
        (json ? print_check_as_json : print_check)(&found, points);
    }
    findings_free(&found);
    if (!measured) return input_failed_or_cannot_run(&why);
    return count_points(points, POINT_FAILED) ? EXIT_INPUT_FAILED : 0;
}
