// The table of commands.
#include "base/mapping.h"
#include "base/threads.h"
#include "encoder/commands/commands.h"
#include "encoder/version.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name, *summary;
    int (*run)(int argc, char **argv);
} commands[] = {
    {"encode", "turn images into embeddings", command_encode},
    {"serve", "answer requests for embeddings over HTTP", command_serve},
    {"info", "describe the weights and the device, or what some inputs would give", command_info},
    {"check", "test this machine and these weights", command_check},
    {"compare", "check embeddings against goldens", command_compare},
    {"view", "draw an embedding beside its image", command_view},
    {"pull", "download the weights", command_pull},
    {"synth", "write stand-in weights, for tests and benchmarks", command_synth},
    {"bench", "time the tower on made-up pictures", command_bench},
    // The end of the table.
    {NULL, NULL, NULL},
};

static void print_help(FILE *out) {
    fputs("Examples:\n"
          "  glmvis pull                           download the weights, once\n"
          "  glmvis encode photo.jpg -o photo.npy  one image\n"
          "  glmvis encode photos/ -o out/         a folder; run it again to resume\n"
          "\nUsage: glmvis COMMAND [options]\n"
          "\nRuns the vision tower of GLM-5.3-Flash.\n"
          "\nCommands:\n",
          out);
    for (int i = 0; commands[i].name; i++) fprintf(out, "  %-9s%s\n", commands[i].name, commands[i].summary);
    fputs("\n`glmvis COMMAND --help` gives a command's options, and `glmvis --version` the release.\n", out);
}

static int run(int argc, char **argv) {
    if (argc < 2) {
        print_help(stderr);
        return EXIT_CANNOT_RUN;
    }
    const char *word = argv[1];
    if (!strcmp(word, "--version")) {
        puts(VERSION_LINE);
        return 0;
    }
    if (!strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help")) {
        if (argc > 2 && argv[2][0] != '-') return run(3, (char *[]){argv[0], argv[2], "--help", NULL});
        print_help(stdout);
        return 0;
    }
    suggestion nearest = {.typed = word};
    for (int i = 0; commands[i].name; i++) {
        if (!strcmp(word, commands[i].name)) return commands[i].run(argc - 1, argv + 1);
        suggestion_offer(&nearest, commands[i].name);
    }
    suggestion_offer(&nearest, "--help");
    suggestion_offer(&nearest, "--version");
    if (nearest.best)
        say("there is no command '%s'; did you mean '%s'?", word, nearest.best);
    else
        say("there is no command '%s'; `glmvis --help` lists them", word);
    return EXIT_CANNOT_RUN;
}

int main(int argc, char **argv) {
    // If a standard stream is closed, an output file would take its number and receive the messages.
    for (int standard = 0; standard <= 2; standard++)
        if (fcntl(standard, F_GETFD) < 0) open("/dev/null", O_RDONLY);
    setlocale(LC_CTYPE, "C.UTF-8"); // names are read as UTF-8, whatever the user's locale
    // One stream computes, so the driver's eight channels for kernels would only add 60 ms to the start and the exit.
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", false);
    signal(SIGXFSZ, SIG_IGN); // a file past `ulimit -f` then fails like any other write
    mapping_catch_faults();
    omp_set_num_threads(default_threads());
    const int status = run(argc, argv);
    if (fflush(stdout) == 0 && !ferror(stdout)) return status;
    say("standard output: %s", strerror(errno));
    return EXIT_CANNOT_RUN;
}
