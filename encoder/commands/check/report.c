#include "encoder/commands/check/report.h"

#include "base/containers.h"
#include "base/messages.h"
#include "encoder/formats/record.h"
#include "encoder/version.h"

#include <sys/utsname.h>

enum { TEXT_COLUMN = 26, LINE_COLUMNS = 100 };

int count_points(const point points[POINTS], point_outcome outcome) {
    int count = 0;
    for (int i = 0; i < POINTS; i++) count += points[i].outcome == outcome;
    return count;
}

// An option stays on one line with its value.
static size_t word_length(const char *text) {
    const size_t length = strcspn(text, " ");
    return strncmp(text, "--", 2) == 0 && text[length] ? length + 1 + strcspn(text + length + 1, " ") : length;
}

static void print_wrapped(point shown) {
    int column = TEXT_COLUMN;
    for (char *word = shown.text, *next; word; word = next) {
        const int length = (int)word_length(word);
        next = word[length] ? word + length + 1 : NULL;
        word[length] = '\0';
        if (column > TEXT_COLUMN && column + 1 + length > LINE_COLUMNS) column = printf("\n%*s", TEXT_COLUMN, "") - 1;
        if (column > TEXT_COLUMN) column += printf(" ");
        print_harmless(stdout, word);
        column += length;
    }
    putchar('\n');
}

void print_check(const findings *found, const point points[POINTS]) {
    static const char *const marks[] = {"pass", "note", "skip", "FAIL"};
    printf(VERSION_LINE " on %s%s\n", found->made[RUN_CPU] ? "" : "the CPU: ", found->device);
    print_harmless(stdout, found->weights_path);
    printf(", with fingerprint %s\n\n", found->fingerprint);
    for (int i = 0; i < POINTS; i++) {
        printf("%-6s%-*s", marks[points[i].outcome], TEXT_COLUMN - 6, points[i].name);
        print_wrapped(points[i]);
    }
    printf("\n%d passed, %d noted, %d skipped, %d failed\n", count_points(points, POINT_PASSED),
           count_points(points, POINT_NOTED), count_points(points, POINT_SKIPPED), count_points(points, POINT_FAILED));
}

static cJSON *add_element(cJSON *array) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

static void add_weights(cJSON *object, const findings *found) {
    char epsilon[32];
    snprintf(epsilon, sizeof epsilon, "%.7g", found->epsilon);
    json_add_name(object, "path", found->weights_path);
    cJSON_AddStringToObject(object, "fingerprint", found->fingerprint);
    cJSON_AddBoolToObject(object, "stand_in", found->stand_in);
    cJSON_AddRawToObject(object, "epsilon", epsilon);
    cJSON_AddItemToObject(object, "score_bounds", cJSON_CreateFloatArray(found->score_bounds, found->depth));
    cJSON *files = cJSON_AddArrayToObject(object, "files");
    for (long i = 0; i < arrlen(found->files); i++) {
        cJSON *file = add_element(files);
        json_add_name(file, "path", found->files[i].path);
        cJSON_AddStringToObject(file, "sha256", found->files[i].sha256.hex);
    }
}

static const char *const RUN_KEYS[RUNS] = {"half", "cpu", "vllm_epsilon"};

static void add_picture(cJSON *object, const picture_findings *picture, const findings *found) {
    json_add_name(object, "name", picture->name);
    cJSON_AddNumberToObject(object, "tokens", picture->tokens);
    cJSON_AddBoolToObject(object, "overflowed", picture->overflowed);
    for (other_run run = 0; run < RUNS; run++) {
        if (!found->made[run]) continue;
        cJSON *figures = cJSON_AddObjectToObject(object, RUN_KEYS[run]);
        cJSON_AddNumberToObject(figures, "relative_l2", difference_l2(&picture->from_exact[run]));
        cJSON_AddNumberToObject(figures, "worst_token", picture->from_exact[run].worst_row_l2);
    }
    cJSON *largest = cJSON_AddObjectToObject(object, "largest");
    for (int number = STAGE_EMBED; number < MAX_STAGES; number = stage_after(number, found->depth))
        cJSON_AddNumberToObject(largest, stage_name_of(number).text, picture->largest[number]);
}

void print_check_as_json(const findings *found, const point points[POINTS]) {
    static const char *const outcomes[] = {"passed", "noted", "skipped", "failed"};
    struct utsname system;
    uname(&system);
    cJSON *report = cJSON_CreateObject();
    cJSON_AddBoolToObject(report, "passed", count_points(points, POINT_FAILED) == 0);
    cJSON *list = cJSON_AddArrayToObject(report, "points");
    for (int i = 0; i < POINTS; i++) {
        cJSON *entry = add_element(list);
        cJSON_AddStringToObject(entry, "name", points[i].name);
        cJSON_AddStringToObject(entry, "outcome", outcomes[points[i].outcome]);
        json_add_name(entry, "text", points[i].text);
    }
    cJSON_AddStringToObject(report, "version", GLMVIS_VERSION);
    cJSON_AddStringToObject(report, "machine", system.machine);
    cJSON_AddStringToObject(report, "backend", found->made[RUN_CPU] ? "cuda" : "cpu");
    json_add_name(report, "device", found->device);
    add_weights(cJSON_AddObjectToObject(report, "weights"), found);
    cJSON *tolerances = cJSON_AddObjectToObject(report, "tolerances");
    for (other_run run = RUN_HALF; run <= RUN_CPU; run++)
        cJSON_AddNumberToObject(tolerances, RUN_KEYS[run], suggested_tolerance(found, run));
    cJSON *pictures = cJSON_AddArrayToObject(report, "pictures");
    for (long i = 0; i < arrlen(found->pictures); i++) add_picture(add_element(pictures), &found->pictures[i], found);
    json_print(report);
}
