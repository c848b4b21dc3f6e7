// glmvis compare: pairs up two files' or two folders' embeddings, and judges each pair.
#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/compare/listing.h"
#include "encoder/commands/compare/report.h"
#include "encoder/commands/view/map.h"
#include "encoder/sources/contents.h"

#include <fcntl.h>
#include <math.h>
#include <unistd.h>

typedef struct {
    verdict result;
    const char *paths[2];
    char *image;
    float *row_l2;
} judged_pair;

typedef struct {
    criteria wanted;
    value_type raw_type;
    bool json;
    const char *heatmap, *image;
    size_t compared, failed;
    judged_pair worst; // of those with figures
} comparison;

// Takes over the pair. Text shows each failure as it comes, and keeps quiet about the rest.
static void conclude(comparison *self, judged_pair pair) {
    self->compared++;
    self->failed += !pair.result.passed;
    if (self->json) report_json(&pair.result, pair.paths, pair.image);
    if (!self->json && !pair.result.passed) report_text(&pair.result, pair.paths, pair.image);

    const verdict *now = &pair.result, *worst = &self->worst.result;
    const bool is_worse =
        now->passed != worst->passed ? !now->passed : now->found.relative_l2 > worst->found.relative_l2;
    if (now->measured && (!worst->measured || is_worse)) {
        const judged_pair earlier = self->worst;
        self->worst = pair;
        pair = earlier;
    }
    free(pair.image);
    free(pair.row_l2);
}

typedef struct {
    const listed_file *listed;
    contents bytes;
    span rest;
} open_file;

static bool read_or_map(contents *file, const char *path, failure *why) {
    const size_t no_limit = SIZE_MAX / 2;
    if (!strcmp(path, "-")) return contents_read(file, STDIN_FILENO, 0, no_limit, why);
    struct stat status;
    if (stat(path, &status) || !S_ISFIFO(status.st_mode)) return contents_map(file, path, why);
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0) return fail(why, "%m");
    const bool read = contents_read(file, descriptor, 0, no_limit, why);
    close(descriptor);
    return read;
}

static bool open_listed(open_file *self, failure *why) {
    const char *path = self->listed->path;
    if (self->listed->failed)
        return fail(why, "%s is left from an earlier run: its manifest says that the image has since failed", path);
    if (!read_or_map(&self->bytes, path, why)) return fail(why, "%s: %s", path, why->text);
    self->rest = (span){self->bytes.bytes, self->bytes.size};
    return true;
}

static bool is_intact(const open_file *self, failure *why) {
    return contents_are_intact(&self->bytes, why) || fail(why, "%s: %s", self->listed->path, why->text);
}

// What the file itself records comes before what its manifest does.
static bool read_next(stored_array *out, open_file *file, value_type raw_type, failure *why) {
    const listed_file *listed = file->listed;
    const char *type = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(listed->settings, "dtype"));
    if (type) parse_choice(&(option){.value = "f32|f16|bf16", .target = &raw_type}, type, &(failure){0});
    if (!array_read(out, &file->rest, listed->path, raw_type, why)) return fail(why, "%s: %s", listed->path, why->text);
    // In a matrix, these are rows that a run has not published yet.
    if (out->trailing_bytes && !listed->is_matrix)
        return fail(why, "%s: %zu bytes follow its values; save one array a file", listed->path, out->trailing_bytes);
    if (out->record->child) return true;
    if (listed->settings) {
        cJSON_Delete(out->record);
        out->record = allocated(cJSON_Duplicate(listed->settings, true));
    }
    if (listed->precision) {
        cJSON_DeleteItemFromObjectCaseSensitive(out->record, "precision");
        cJSON_AddItemToObject(out->record, "precision", cJSON_Duplicate(listed->precision, true));
    }
    cJSON_AddItemToObject(out->record, "grid_thw", cJSON_Duplicate(listed->grid, true));
    return true;
}

// The image that a file records or, in a matrix, the one whose row is most at fault. NULL if there is none.
static char *image_of(const verdict *result, const stored_array *array, const listed_file *file) {
    char *recorded = json_get_name(array->record, "path");
    const difference *found = &result->found;
    const int spoilt = !found->not_finite[0];
    if (recorded || (!found->not_finite[spoilt] && found->worst_row_l2 == 0)) return recorded;
    const size_t row =
        found->not_finite[spoilt] ? found->not_finite_at[spoilt] / result->layout.columns : found->worst_row;
    return listed_input_path(file, listed_input_of_row(file, place_of_row(&result->layout, row).index));
}

// Two matrices of tokens must also divide their rows alike.
static bool check_indexes(const listed_file *golden, const listed_file *candidate, failure *why) {
    mapping indexes[2] = {0};
    bool agree = true;
    if (listed_index(&indexes[0], golden) && listed_index(&indexes[1], candidate)) {
        const size_t lengths[] = {index_length(&indexes[0]), index_length(&indexes[1])};
        agree =
            lengths[0] == lengths[1] || fail(why, "the matrices hold %zu inputs against %zu", lengths[0], lengths[1]);
        for (size_t i = 0; agree && i < lengths[0]; i++) {
            const index_row a = index_at(&indexes[0], i), b = index_at(&indexes[1], i);
            agree =
                !memcmp(&a, &b, sizeof a) || fail(why, "the indexes differ in the rows or the grid of input %zu", i);
        }
    }
    mapping_close(&indexes[0]);
    mapping_close(&indexes[1]);
    return agree;
}

// Files of JSON lines pair up line by line.
static void compare_files(comparison *self, const listed_file *golden, const listed_file *candidate) {
    open_file files[2] = {{.listed = golden}, {.listed = candidate}};
    const judged_pair blank = {.paths = {golden->path, candidate->path}};
    judged_pair pair = blank;
    failure *why = &pair.result.cause;
    bool readable = open_listed(&files[0], why) && open_listed(&files[1], why) && check_indexes(golden, candidate, why);
    bool more = true;
    while (readable && more) {
        stored_array arrays[2] = {0};
        readable = read_next(&arrays[0], &files[0], self->raw_type, why) &&
                   read_next(&arrays[1], &files[1], self->raw_type, why);
        if (readable) {
            pair.result = verdict_of(self->heatmap ? &pair.row_l2 : NULL, arrays, &self->wanted);
            pair.image = image_of(&pair.result, &arrays[0], golden);
            if (!pair.image) pair.image = image_of(&pair.result, &arrays[1], candidate);
            conclude(self, pair);
            pair = blank;
            more = files[0].rest.size > 0;
            if (more != (files[1].rest.size > 0))
                readable = fail(why, "the %s holds more embeddings", more ? "golden" : "candidate");
        }
        array_free(&arrays[0]);
        array_free(&arrays[1]);
    }
    if (!is_intact(&files[0], why) || !is_intact(&files[1], why) || !readable) conclude(self, pair);
    contents_free(&files[0].bytes);
    contents_free(&files[1].bytes);
}

static void compare_folders(comparison *self, const listed_file *golden, const listed_file *candidate) {
    for (size_t i = 0, j = 0; i < arrlenu(golden) || j < arrlenu(candidate);) {
        const int order = i >= arrlenu(golden)      ? 1
                          : j >= arrlenu(candidate) ? -1
                                                    : strcmp(golden[i].name, candidate[j].name);
        if (order == 0) {
            compare_files(self, &golden[i++], &candidate[j++]);
            continue;
        }
        const listed_file *lone = order < 0 ? &golden[i++] : &candidate[j++];
        judged_pair pair = {0};
        pair.paths[order > 0] = lone->path;
        fail(&pair.result.cause, "%s is missing from the %s folder", lone->name, order < 0 ? "candidate" : "golden");
        conclude(self, pair);
    }
}

static int summarise(const comparison *self, const canvas *image) {
    const judged_pair *worst = &self->worst;
    failure why;
    if (!self->json && self->failed == 0) report_text(&worst->result, worst->paths, worst->image);
    if (!self->json && self->compared > 1)
        printf("%zu passed, %zu failed%s\n", self->compared - self->failed, self->failed,
               self->failed ? "" : "; the worst is above");
    fflush(stdout);
    if (self->heatmap && !worst->result.measured) say("%s: there is nothing to draw", self->heatmap);
    if (self->heatmap && worst->result.measured &&
        !report_heatmap(self->heatmap, &worst->result, worst->row_l2, image, &why))
        return cannot_run(&why);
    return self->failed ? EXIT_INPUT_FAILED : 0;
}

static int compare_operands(comparison *self, char **paths, const canvas *image) {
    listing sides[2] = {0};
    failure why;
    int status = EXIT_INPUT_FAILED;
    if (!listing_open(&sides[0], paths[0], &why) || !listing_open(&sides[1], paths[1], &why)) {
        judged_pair pair = {.result.cause = why, .paths = {paths[0], paths[1]}};
        conclude(self, pair);
    } else if (sides[0].is_folder != sides[1].is_folder) {
        say("%s is a folder and %s is not; give two files or two folders", paths[sides[1].is_folder],
            paths[sides[0].is_folder]);
        status = EXIT_CANNOT_RUN;
    } else {
        (sides[0].is_folder ? compare_folders : compare_files)(self, sides[0].files, sides[1].files);
        status = summarise(self, image);
    }
    listing_close(&sides[0]);
    listing_close(&sides[1]);
    free(self->worst.image);
    free(self->worst.row_l2);
    return status;
}

int command_compare(int argc, char **argv) {
    comparison self = {.wanted = {.overall = NAN, .per_row = NAN}};
    media_options budget = {0};
    const option options[] = {
        NUMBER_OPTION("--tolerance", &self.wanted.overall, 0, 1000,
                      "the most relative L2 error (provisional default: 0.0002 if both\nfiles record float32 "
                      "arithmetic, otherwise 0.1)"),
        NUMBER_OPTION("--token-tolerance", &self.wanted.per_row, 0, 1000,
                      "the same for any one token (default: 10 times the tolerance,\nup to 0.5 or twice the tolerance; "
                      "for pooled rows, the tolerance)"),
        FLAG_OPTION(NULL, "--bitwise", &self.wanted.bitwise, "demand equal bits"),
        FLAG_OPTION(NULL, "--json", &self.json, "print one JSON object for each pair"),
        CHOICE_OPTION(NULL, "--raw-dtype", "f32|f16|bf16", &self.raw_type,
                      "the type of a raw file with no manifest (default: f32)"),
        TEXT_OPTION(NULL, "--heatmap", "MAP.png", &self.heatmap, "draw where the worst pair differs"),
        TEXT_OPTION(NULL, "--image", "IMAGE", &self.image,
                    "the image that was encoded, to place tokens and to draw beside\nthe heatmap; the next options say "
                    "how it was read"),
        IMAGE_OPTIONS(&budget),
        {0},
    };
    const syntax command = {
        "  glmvis compare golden/ new/\n"
        "  glmvis compare golden.safetensors port.npy --tolerance 0.001\n"
        "  glmvis compare golden.npy dump.f32 --image photo.jpg --heatmap map.png\n",
        "GOLDEN CANDIDATE",
        2,
        2,
        "Compares two files or two folders of embeddings, in any mix of npy, safetensors, JSON\n"
        "and raw. The exit status is 0 if they agree, and 1 if anything differs or is missing.\n",
        options,
    };
    options_parse(&command, argc, argv);
    if (self.wanted.bitwise && !(isnan(self.wanted.overall) && isnan(self.wanted.per_row)))
        return say("--bitwise allows no tolerance; give one or the other"), EXIT_CANNOT_RUN;
    failure why;
    canvas image = {0};
    if (!media_options_complete(&budget, &why) || (self.heatmap && !map_check_path(self.heatmap, self.image, &why)) ||
        (self.image && !map_load_image(&image, self.image, &budget.image, &why)))
        return cannot_run(&why);
    memcpy(self.wanted.grid, (int[]){1, image.height / PATCH, image.width / PATCH}, sizeof self.wanted.grid);
    const int status = compare_operands(&self, argv, self.image ? &image : NULL);
    canvas_free(&image);
    return status;
}
