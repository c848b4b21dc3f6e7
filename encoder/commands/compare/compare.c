// glmvis compare: pairs up two files' or two folders' embeddings, and judges each pair.
#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/compare/report.h"
#include "encoder/commands/compare/stage_pairs.h"
#include "encoder/commands/view/map.h"

#include <math.h>

typedef struct {
    criteria wanted;
    value_type raw_type;
    bool json;
    const char *heatmap, *image;
    size_t compared, failed;
    judged_pair worst; // of those with figures
} comparison;

static void free_pair(judged_pair *pair) {
    free(pair->image);
    free(pair->row_l2);
    arrfree(pair->stages);
}

// Takes over the pair. Text shows each failure as it comes, and keeps quiet about the rest.
static void conclude(comparison *self, judged_pair pair) {
    self->compared++;
    self->failed += !pair.result.passed;
    if (self->json) report_json(&pair);
    if (!self->json && !pair.result.passed) report_text(&pair);

    const verdict *now = &pair.result, *worst = &self->worst.result;
    const bool is_worse =
        now->passed != worst->passed ? !now->passed : now->found.relative_l2 > worst->found.relative_l2;
    if (now->measured && (!worst->measured || is_worse)) {
        const judged_pair earlier = self->worst;
        self->worst = pair;
        pair = earlier;
    }
    free_pair(&pair);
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
static bool compare_arrays(comparison *self, reader files[2], failure *why) {
    const listed_file *golden = files[0].listed, *candidate = files[1].listed;
    bool readable = check_indexes(golden, candidate, why), more = true;
    while (readable && more) {
        stored_array arrays[2] = {0};
        readable = reader_next(&files[0], &arrays[0], why) && reader_next(&files[1], &arrays[1], why);
        if (readable) {
            judged_pair pair = {.paths = {golden->path, candidate->path}};
            pair.result = verdict_of(self->wanted.keeps_rows ? &pair.row_l2 : NULL, arrays, &self->wanted);
            pair.image = image_of(&pair.result, &arrays[0], golden);
            if (!pair.image) pair.image = image_of(&pair.result, &arrays[1], candidate);
            conclude(self, pair);
            more = files[0].rest.size > 0;
            if (more != (files[1].rest.size > 0))
                readable = fail(why, "the %s holds more embeddings", more ? "golden" : "candidate");
        }
        array_free(&arrays[0]);
        array_free(&arrays[1]);
    }
    return readable;
}

static void compare_stages(comparison *self, const run_files runs[2], const char *const paths[2]) {
    judged_pair pair = {.paths = {paths[0], paths[1]}};
    judge_stages(&pair, runs, &self->wanted);
    conclude(self, pair);
}

static void compare_files(comparison *self, const listed_file *golden, const listed_file *candidate) {
    reader files[] = {{golden, .raw_type = self->raw_type}, {candidate, .raw_type = self->raw_type}};
    judged_pair unreadable = {.paths = {golden->path, candidate->path}};
    failure *why = &unreadable.result.cause;
    bool readable = reader_open(&files[0], why) && reader_open(&files[1], why);
    if (readable && (holds_stages(files[0].rest) || holds_stages(files[1].rest)))
        compare_stages(self, (run_files[]){{&files[0], 1, false}, {&files[1], 1, false}}, unreadable.paths);
    else
        readable = readable && compare_arrays(self, files, why);
    for (int side = 0; side < 2; side++) readable &= reader_close(&files[side], why);
    if (!readable) conclude(self, unreadable);
}

// A damaged file is named for what it is, and not as the wrong kind of operand.
static bool can_be_read(reader file, failure *why) {
    stored_array array;
    const bool read = reader_next(&file, &array, why);
    array_free(&array);
    return read;
}

// Returns false, and does nothing, unless the file holds every stage or cannot be read.
static bool compare_with_dumps(comparison *self, const listing sides[2], char **paths) {
    const int folder = sides[1].is_folder;
    const size_t count = arrlen(sides[folder].files);
    reader file = {sides[!folder].files, .raw_type = self->raw_type}, *dumps = allocate(count * sizeof *dumps);
    judged_pair unreadable = {.paths = {paths[0], paths[1]}};
    failure *why = &unreadable.result.cause;
    bool readable = reader_open(&file, why) && (holds_stages(file.rest) || can_be_read(file, why));
    const bool applies = !readable || holds_stages(file.rest);
    for (size_t i = 0; i < count; i++) {
        dumps[i] = (reader){&sides[folder].files[i], .raw_type = self->raw_type};
        readable = readable && applies && reader_open(&dumps[i], why);
    }
    run_files runs[2];
    runs[folder] = (run_files){dumps, count, true};
    runs[!folder] = (run_files){&file, 1, false};
    if (readable) compare_stages(self, runs, unreadable.paths);
    readable &= reader_close(&file, why);
    for (size_t i = 0; i < count; i++) readable &= reader_close(&dumps[i], why);
    free(dumps);
    if (applies && !readable) conclude(self, unreadable);
    return applies;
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
    if (!self->json && self->failed == 0) report_text(worst);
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
    } else if (sides[0].is_folder == sides[1].is_folder) {
        (sides[0].is_folder ? compare_folders : compare_files)(self, sides[0].files, sides[1].files);
        status = summarise(self, image);
    } else if (compare_with_dumps(self, sides, paths)) {
        status = summarise(self, image);
    } else {
        say("%s is a folder and %s is not; give two files, two folders, or a folder of dumps and a file from "
            "--stage all",
            paths[sides[1].is_folder], paths[sides[0].is_folder]);
        status = EXIT_CANNOT_RUN;
    }
    listing_close(&sides[0]);
    listing_close(&sides[1]);
    free_pair(&self->worst);
    return status;
}

int command_compare(int argc, char **argv) {
    comparison self = {.wanted = {.overall = NAN, .per_row = NAN, .unrecorded = BY_STORED_TYPE}};
    media_options budget = {0};
    const option options[] = {
        NUMBER_OPTION("--tolerance", &self.wanted.overall, 0, 1000,
                      "the most relative L2 error (provisional default: 0.0002, or 0.1 if\n"
                      "either file comes from 16-bit arithmetic)"),
        NUMBER_OPTION("--token-tolerance", &self.wanted.per_row, 0, 1000,
                      "the same for any one token (default: 10 times the tolerance,\nup to 0.5 or twice the tolerance; "
                      "for pooled rows, the tolerance)"),
        CHOICE_OPTION(NULL, "--precision", "half|exact", &self.wanted.unrecorded,
                      "what a file that records no precision was computed in\n"
                      "(default: exact, unless it is stored in 16 bits)"),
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
        "  glmvis compare stages.safetensors dumps/\n"
        "  glmvis compare golden.npy dump.f32 --image photo.jpg --heatmap map.png\n",
        "GOLDEN CANDIDATE",
        2,
        2,
        "Compares two files or two folders of embeddings, in any mix of npy, safetensors, JSON\n"
        "and raw. The exit status is 0 if they agree, and 1 if anything differs or is missing.\n"
        "A file from `encode --stage all` is compared stage by stage, with another or with a\n"
        "folder of dumps named patches.npy, embed.npy, block0.npy ... downsample.npy, output.npy.\n",
        options,
    };
    options_parse(&command, argc, argv);
    if (self.wanted.bitwise && !(isnan(self.wanted.overall) && isnan(self.wanted.per_row))) {
        say("--bitwise allows no tolerance; give one or the other");
        return EXIT_CANNOT_RUN;
    }
    self.wanted.keeps_rows = self.heatmap;
    failure why;
    canvas image = {0};
    if (!media_options_complete(&budget, &why) || (self.heatmap && !map_check_path(self.heatmap, self.image, &why)) ||
        (self.image && !map_load_image(&image, self.image, &budget, &why)))
        return cannot_run(&why);
    memcpy(self.wanted.grid, (int[]){1, image.height / PATCH, image.width / PATCH}, sizeof self.wanted.grid);
    const int status = compare_operands(&self, argv, self.image ? &image : NULL);
    canvas_free(&image);
    return status;
}
