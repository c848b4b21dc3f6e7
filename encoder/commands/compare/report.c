// Prints and draws verdicts.
#include "encoder/commands/compare/report.h"

#include "base/allocate.h"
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
    if (found->worst_row_l2 > 0) fputs(" at ", stdout), print_place(&result->layout, found->worst_row);
    putchar('\n');
    print_line("bounds from", result->basis);
}

void report_text(const verdict *result, const char *const paths[2], const char *image) {
    fputs(result->passed ? "PASS" : "FAIL: ", stdout);
    print_harmless(stdout, result->cause.text);
    puts(result->passed && result->found.unequal == 0 ? ": equal, bit for bit" : "");
    print_line("golden", paths[0]);
    print_line("candidate", paths[1]);
    print_line("image", image);
    if (result->measured) print_figures(result);
    print_line("settings differ", result->mismatches.text);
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

void report_json(const verdict *result, const char *const paths[2], const char *image) {
    cJSON *object = cJSON_CreateObject();
    cJSON_AddBoolToObject(object, "passed", result->passed);
    const char *const texts[][2] = {{"golden", paths[0]},
                                    {"candidate", paths[1]},
                                    {"image", image},
                                    {"cause", result->cause.text},
                                    {"settings_differ", result->mismatches.text}};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        if (texts[i][1] && *texts[i][1]) json_add_name(object, texts[i][0], texts[i][1]);
    if (result->measured) add_figures(object, result);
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
