// glmvis bench: the tower's time from pixels on the device to embeddings on the device.
#include "base/allocate.h"
#include "encoder/commands/bench/workload.h"
#include "encoder/commands/commands.h"
#include "encoder/formats/record.h"

#include <cjson/cJSON.h>
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>

enum { LEAST_RUNS = 3, MOST_RUNS = 1 << 16 };

static const double RUN_UP = 2. / 3; // of the timed seconds

static const char *const STEP_NAMES[STEPS] = {"embed", "qkv", "attention", "projection", "mlp", "merger"};

typedef struct {
    engine_options engine;
    double seconds;
    bool json, profile;
} bench_options;

typedef struct {
    double first_ms, ms, step_ms[STEPS];
} timing;

static double now_ms(void) { return 1e3 * omp_get_wtime(); }

static int by_value(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Back to back and after a run-up, since a card that was idle exceeds its power limit for about a second.
static bool time_runs(timing *out, tower_job *job, const bench_options *options, failure *why) {
    for (const double end = now_ms() + 1e3 * options->seconds * RUN_UP; now_ms() < end;)
        if (!tower_repeat(job, NULL, why)) return false;

    static double times[MOST_RUNS];
    int runs = 0;
    for (const double end = now_ms() + 1e3 * options->seconds;
         runs < LEAST_RUNS || (now_ms() < end && runs < MOST_RUNS);) {
        const double start = now_ms();
        if (!tower_repeat(job, NULL, why)) return false;
        times[runs++] = now_ms() - start;
    }
    qsort(times, runs, sizeof *times, by_value);
    out->ms = times[runs / 2];

    const int profiled = options->profile ? (runs + 1) / 2 : 0;
    for (int i = 0; i < profiled; i++)
        if (!tower_repeat(job, out->step_ms, why)) return false;
    for (int i = 0; profiled && i < STEPS; i++) out->step_ms[i] /= profiled;
    return true;
}

// The one run whose values come to the host, to show that they are finite.
static bool run_first(timing *out, tower_job *job, const workload *work, failure *why) {
    const stage stop = {STAGE_OUTPUT, 0};
    embedding *results = allocate(work->count * sizeof *results);
    for (int i = 0; i < work->count; i++) {
        results[i] = embedding_of(&work->canvases[i], stop, (output_form){.pool = true});
        results[i].values = allocate(embedding_bytes(&results[i]));
    }
    const double start = now_ms();
    bool ok = tower_encode(job, &(tower_batch){work->canvases, results, work->count, .stop = stop}, why);
    out->first_ms = now_ms() - start;
    for (int i = 0; i < work->count; i++) {
        if (ok && (!results[i].finite || results[i].redone))
            ok = fail(why, "the embedding is not finite in this precision, so its time would mean nothing");
        free(results[i].values);
    }
    free(results);
    return ok;
}

static double sum(const double flop[STEPS]) {
    double total = 0;
    for (int i = 0; i < STEPS; i++) total += flop[i];
    return total;
}

static double rate(double flop, double ms) { return flop / ms / 1e9; }

static void print_json(const char *name, const workload *work, const timing *time, const double flop[STEPS],
                       bool profile) {
    cJSON *line = cJSON_CreateObject();
    cJSON_AddStringToObject(line, "workload", name);
    cJSON_AddNumberToObject(line, "ms", time->ms);
    cJSON_AddNumberToObject(line, "first_ms", time->first_ms);
    cJSON_AddNumberToObject(line, "patches", work->patches);
    cJSON_AddNumberToObject(line, "tflops", rate(sum(flop), time->ms));
    cJSON *steps = profile ? cJSON_AddObjectToObject(line, "steps") : NULL;
    for (int i = 0; steps && i < STEPS; i++) {
        cJSON *one = cJSON_AddObjectToObject(steps, STEP_NAMES[i]);
        cJSON_AddNumberToObject(one, "ms", time->step_ms[i]);
        cJSON_AddNumberToObject(one, "tflops", rate(flop[i], time->step_ms[i]));
    }
    json_print(line);
}

static void print_table(const char *name, const workload *work, const timing *time, const double flop[STEPS],
                        bool profile) {
    printf("%-14s %7d patches %10.3f ms %8.2f TFLOP/s\n", name, work->patches, time->ms, rate(sum(flop), time->ms));
    for (int i = 0; profile && i < STEPS; i++)
        printf("  %-28s %10.3f ms %8.2f TFLOP/s\n", STEP_NAMES[i], time->step_ms[i], rate(flop[i], time->step_ms[i]));
}

static bool run_workloads(engine *started, char *const *names, int count, const bench_options *options, failure *why) {
    tower *loaded = engine_tower(started, why);
    tower_job *job = loaded ? tower_job_open(loaded, why) : NULL;
    bool ok = job != NULL;
    if (ok && !options->json) puts(tower_backend(loaded)->name);
    for (int i = 0; ok && i < count; i++) {
        workload work;
        timing time = {0};
        double flop[STEPS];
        ok = workload_make(&work, names[i], why) && run_first(&time, job, &work, why) &&
             time_runs(&time, job, options, why);
        if (ok) {
            workload_flop(flop, &work, weights_model(engine_weights(started))->depth);
            (options->json ? print_json : print_table)(names[i], &work, &time, flop, options->profile);
            fflush(stdout);
        }
        workload_free(&work);
    }
    tower_job_close(job);
    return ok;
}

int command_bench(int argc, char **argv) {
    bench_options chosen = {.engine = command_engine_options(), .seconds = 1.5};
    const option options[] = {
        ENGINE_OPTIONS(&chosen.engine),
        CHOICE_OPTION(NULL, "--kernels", "fastest|general|portable", &chosen.engine.tower.kernels,
                      "on Hopper, leave out the softmax for bounded scores (general),\n"
                      "or run what other cards run (portable)"),
        NUMBER_OPTION("--seconds", &chosen.seconds, 0, 3600, "how long to time each workload (default: 1.5)"),
        FLAG_OPTION(NULL, "--profile", &chosen.profile, "also time each step, summed over the blocks"),
        FLAG_OPTION(NULL, "--json", &chosen.json, "print one object a line"),
        {0},
    };
    const syntax command = {
        "  glmvis bench                     all the named workloads\n"
        "  glmvis bench 1080p --profile     where the time goes\n"
        "  glmvis bench 800x600x4+224x16    one batch of twenty images in two sizes\n",
        "[WORKLOAD...]",
        0,
        ANY_NUMBER,
        "Times the tower, from pixels on the device to embeddings on the device, and gives the median.\n"
        "A workload is 224, 448, vga, 1024, 1080p, 12mp or WIDTHxHEIGHT, then xN for N such images;\n"
        "+ joins several into one batch. 1024x768 is 768 images; write 1024x768x1 for that size.\n",
        options,
    };
    static char *const named[] = {"224", "448", "vga", "1024", "1080p", "12mp", "224x64", "vgax16"};
    const int given = options_parse(&command, argc, argv);
    failure why;
    for (int i = 0; i < given; i++)
        if (!workload_check(argv[i], &why)) return cannot_run(&why);

    engine *started = engine_start(&chosen.engine, &why);
    if (!started) return cannot_run(&why);
    const bool ok = run_workloads(started, given ? argv : named, given ? given : (int)(sizeof named / sizeof *named),
                                  &chosen, &why);
    engine_close(started);
    return ok ? 0 : cannot_run(&why);
}
