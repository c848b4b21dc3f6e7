// Prints and draws verdicts.
#include "encoder/commands/compare/report.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/messages.h"
#include "encoder/commands/view/map.h"
#include "encoder/formats/record.h"

#include <math.h>

static void print_line(const char *label, const char *text) {
    if (!text || !*text) return;
    printf("  %-20s", label);
    print_harmless(stdout, text);
    putchar('\n');
}

static void print_place(const row_layout *layout, size_t row) {
    const row_place place = place_of_row(layout, row);
    const int side = layout->side;
    printf("%s %zu", side == CELL ? "token" : side == PATCH ? "patch" : "row", place.index);
    if (side == 0) return;
    printf(": row %d, column %d; pixels x %d-%d, y %d-%d", place.row, place.column, place.column * side,
           (place.column + 1) * side - 1, place.row * side, (place.row + 1) * side - 1);
    if (layout->rows > layout->streams * layout->across * layout->down) printf(" of pair %d", place.pair);
}

static void print_figures(const verdict *result) {
    const difference *found = &result->found;
    const size_t columns = result->layout.columns;
    printf("  relative L2         %.3g (at most %.3g)\n", found->relative_l2, result->overall);
    printf("  cosine              %.9f\n", found->cosine);
    printf("  largest difference  %.3g", found->largest);
    if (found->largest > 0) printf(" at [%zu, %zu]", found->largest_at / columns, found->largest_at % columns);
    printf("\n  worst token         %.3g (at most %.3g)", found->worst_row_l2, result->per_row);
    if (found->worst_row_l2 > 0) {
        fputs(" at ", stdout);
        print_place(&result->layout, found->worst_row);
    }
    putchar('\n');
    print_line("bounds from", result->basis);
}

static void print_stage(const stage_outcome *outcome) {
    const verdict *result = &outcome->result;
    printf("  %-20s", outcome->name.text);
    if (outcome->lacking)
        printf("not in the %s", outcome->lacking);
    else if (!result->measured)
        print_harmless(stdout, result->cause.text);
    else
        printf("%-13.3g%-11.3g%s", result->found.relative_l2, result->found.worst_row_l2,
               result->passed ? "ok" : "FAIL");
    putchar('\n');
}

static bool is_equal(const judged_pair *pair) {
    for (long i = 0; i < arrlen(pair->stages); i++)
        if (pair->stages[i].result.found.unequal) return false;
    return pair->result.passed && pair->result.found.unequal == 0;
}

void report_text(const judged_pair *pair) {
    const verdict *result = &pair->result;
    fputs(result->passed ? "PASS" : "FAIL: ", stdout);
    print_harmless(stdout, result->cause.text);
    puts(is_equal(pair) ? ": equal, bit for bit" : "");
    print_line("golden", pair->paths[0]);
    print_line("candidate", pair->paths[1]);
    print_line("image", pair->image);
    print_line("stage", pair->stage.text);
    if (result->measured) print_figures(result);
    print_line("settings differ", result->mismatches.text);
    if (result->would_pass_as_half)
        puts("  A file records no precision, and was taken to be exact. This is within the bound for 16-bit\n"
             "  arithmetic: add --precision half if that is how the file was computed.");
    if (arrlen(pair->stages) <= 1) return;
    printf("\n  %-20s%-13s%s\n", "stage", "relative L2", "worst row");
    for (long i = 0; i < arrlen(pair->stages); i++) print_stage(&pair->stages[i]);
}

static void add_figures(cJSON *object, const verdict *result) {
    const difference *found = &result->found;
    const row_layout *layout = &result->layout;
    const row_place place = place_of_row(layout, found->worst_row);
    cJSON *shape = cJSON_AddArrayToObject(object, "shape");
    for (int i = 0; i < layout->shape.rank; i++)
        cJSON_AddItemToArray(shape, cJSON_CreateNumber((double)layout->shape.sides[i]));
    cJSON_AddNumberToObject(object, "relative_l2", found->relative_l2);
    cJSON_AddNumberToObject(object, "cosine", found->cosine);
    cJSON_AddNumberToObject(object, "largest_difference", found->largest);
    cJSON_AddNumberToObject(object, "unequal_values", (double)found->unequal);
    cJSON_AddNumberToObject(object, "tolerance", result->overall);
    cJSON_AddNumberToObject(object, "token_tolerance", result->per_row);
    cJSON *worst = cJSON_AddObjectToObject(object, "worst_token");
    cJSON_AddNumberToObject(worst, "relative_l2", found->worst_row_l2);
    cJSON_AddNumberToObject(worst, "index", (double)place.index);
    if (layout->side == 0) return;
    cJSON_AddNumberToObject(worst, "pair", place.pair);
    cJSON_AddNumberToObject(worst, "row", place.row);
    cJSON_AddNumberToObject(worst, "column", place.column);
}

static cJSON *json_of_verdict(const verdict *result) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddBoolToObject(object, "passed", result->passed);
    if (result->cause.text[0]) json_add_name(object, "cause", result->cause.text);
    if (result->would_pass_as_half) cJSON_AddTrueToObject(object, "would_pass_as_half");
    if (result->measured) add_figures(object, result);
    return object;
}

static cJSON *json_of_stage(const stage_outcome *outcome) {
    cJSON *object = outcome->lacking ? cJSON_CreateObject() : json_of_verdict(&outcome->result);
    cJSON_AddStringToObject(object, "stage", outcome->name.text);
    if (outcome->lacking) cJSON_AddStringToObject(object, "missing_from", outcome->lacking);
    return object;
}

void report_json(const judged_pair *pair) {
    cJSON *object = json_of_verdict(&pair->result);
    const char *const texts[][2] = {{"golden", pair->paths[0]},
                                    {"candidate", pair->paths[1]},
                                    {"image", pair->image},
                                    {"stage", pair->stage.text},
                                    {"settings_differ", pair->result.mismatches.text}};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (texts[i][1] && *texts[i][1]) json_add_name(object, texts[i][0], texts[i][1]);
    cJSON *stages = pair->stages ? cJSON_AddArrayToObject(object, "stages") : NULL;
    for (long i = 0; i < arrlen(pair->stages); i++) cJSON_AddItemToArray(stages, json_of_stage(&pair->stages[i]));
    json_print(object);
}

// Black through red and yellow to white as `level` goes from 0 to 1; cyan if it is not finite.
static void heat_colour(uint8_t *rgb, double level) {
    for (int c = 0; c < 3; c++)
        rgb[c] = (uint8_t)lrint(255 * (isfinite(level) ? fmin(fmax(3 * level - c, 0), 1) : c > 0));
}

bool report_heatmap(const char *path, const verdict *result, const float *row_l2, const canvas *image, failure *why) {
    const row_layout *layout = &result->layout;
    if (layout->side == 0)
        return fail(why,
                    "%s: the tokens' places are unknown. A heatmap needs unpooled values, and either a recorded "
                    "grid or --image with the token budget that made them",
                    path);
    if (image && (image->width != layout->across * layout->side || image->height != layout->down * layout->side))
        return fail(why, "%s: --image has another grid than the files; give their --min-tokens and --max-tokens", path);

    const size_t cells = (size_t)layout->across * layout->down, pair_rows = cells * layout->streams;
    const size_t first = result->found.worst_row / pair_rows * pair_rows;
    const double worst = result->found.worst_row_l2, white = worst > 0 && isfinite(worst) ? worst : 1;
    uint8_t *colours = allocate(3 * cells);
    for (size_t row = first; row < first + pair_rows; row += layout->streams) {
        float error = 0;
        for (size_t stream = 0; stream < layout->streams; stream++) error = fmaxf(error, row_l2[row + stream]);
        const row_place place = place_of_row(layout, row);
        heat_colour(colours + 3 * ((size_t)place.row * layout->across + place.column), error / white);
    }
    const bool written =
        map_write(path, (colour_grid){colours, layout->across, layout->down, layout->side}, image, why);
    free(colours);
    return written;
}
