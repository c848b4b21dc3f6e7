#include "encoder/commands/compare/stage_pairs.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/formats/stages.h"

typedef struct {
    stored_array arrays[MAX_STAGES]; // one that is absent has no record
    bool is_lone_array;
    bool is_whole; // it records that it has every stage
} run_stages;

static const char *recorded_stage(const stored_array *array) {
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(array->record, "stage"));
}

// By its record, then by its name. A lone file that tells neither is an embedding.
static int stage_of_file(const stored_array *array, const listed_file *file, bool in_folder) {
    const char *recorded = recorded_stage(array);
    if (recorded) return stage_number_named(recorded);
    const int named = stage_number_named(file->name);
    return named >= 0 || in_folder ? named : OUTPUT_STAGE;
}

static bool add_array(run_stages *run, reader *file, bool in_folder, failure *why) {
    const char *path = file->listed->path;
    stored_array array;
    const bool read = reader_next(file, &array, why);
    const int number = read ? stage_of_file(&array, file->listed, in_folder) : -1;
    if (number >= 0 && !run->arrays[number].record && file->rest.size == 0) {
        run->arrays[number] = array;
        return true;
    }
    array_free(&array);
    if (!read) return false;
    if (number < 0) return fail(why, "%s is named for no stage; " STAGE_NAMES, path);
    return fail(why, "%s holds a second array for %s", path, stage_name_of(number).text);
}

static bool read_all_stages(run_stages *run, const reader *file, failure *why) {
    if (!stages_read(run->arrays, file->rest, why)) return fail(why, "%s: %s", file->listed->path, why->text);
    const char *recorded = recorded_stage(&run->arrays[OUTPUT_STAGE]);
    run->is_whole = recorded && strcmp(recorded, "all") == 0;
    return true;
}

static bool read_run(run_stages *run, const run_files *from, failure *why) {
    if (!from->is_folder && holds_stages(from->files->rest)) return read_all_stages(run, from->files, why);
    run->is_lone_array = !from->is_folder;
    for (size_t i = 0; i < from->count; i++)
        if (!add_array(run, &from->files[i], from->is_folder, why)) return false;
    return true;
}

static verdict verdict_of_stage(float **row_l2, const stored_array arrays[2], const char *name,
                                const criteria *wanted) {
    verdict result = {0};
    if (!arrays[0].record || !arrays[1].record) {
        fail(&result.cause, "the %s has no such stage", arrays[0].record ? "candidate" : "golden");
        return result;
    }
    for (int side = 0; side < 2; side++) {
        cJSON_DeleteItemFromObjectCaseSensitive(arrays[side].record, "stage");
        cJSON_AddStringToObject(arrays[side].record, "stage", name);
    }
    return verdict_of(row_l2, arrays, wanted);
}

static void judge_stage(judged_pair *pair, stage_outcome *outcome, const stored_array arrays[2],
                        const criteria *wanted) {
    const bool decides = !pair->stage.text[0] || pair->result.passed;
    float *row_l2 = NULL;
    outcome->result =
        verdict_of_stage(decides && wanted->keeps_rows ? &row_l2 : NULL, arrays, outcome->name.text, wanted);
    if (!decides) return;
    free(pair->row_l2);
    pair->row_l2 = row_l2;
    pair->result = outcome->result;
    pair->stage = outcome->name;
    for (int side = 0; side < 2 && !pair->image; side++) pair->image = json_get_name(arrays[side].record, "path");
}

// Not if a block agrees to float32's bound, or if any stage is past the looser one.
static bool may_be_half(const stage_outcome *stages) {
    bool has_failed = false;
    for (const stage_outcome *next = stages; next != stages + arrlen(stages); next++) {
        if (next->lacking) continue;
        const bool passed = next->result.passed;
        if (passed ? !has_failed && stage_number_named(next->name.text) >= STAGE_BLOCK
                   : !next->result.would_pass_as_half)
            return false;
        has_failed |= !passed;
    }
    return true;
}

static void judge_runs(judged_pair *pair, const run_stages runs[2], const criteria *wanted) {
    const bool has_lone_array = runs[0].is_lone_array || runs[1].is_lone_array;
    for (int number = 0; number < MAX_STAGES; number++) {
        const stored_array arrays[] = {runs[0].arrays[number], runs[1].arrays[number]};
        if (!arrays[0].record && !arrays[1].record) continue;
        const int absent = !arrays[0].record ? 0 : !arrays[1].record ? 1 : -1;
        stage_outcome outcome = {.name = stage_name_of(number)};
        // A port may leave stages out. One that glmvis's own run lacks is a port that counts its blocks otherwise.
        if (absent >= 0 && !runs[absent].is_whole)
            outcome.lacking = absent ? "candidate" : "golden";
        else
            judge_stage(pair, &outcome, arrays, wanted);
        if (!outcome.lacking || !has_lone_array) arrput(pair->stages, outcome);
    }
    pair->result.would_pass_as_half &= may_be_half(pair->stages);
    const bool has_output[] = {runs[0].arrays[OUTPUT_STAGE].record, runs[1].arrays[OUTPUT_STAGE].record};
    if (!pair->stage.text[0]) {
        fail(&pair->result.cause, "the two have no stage in common");
    } else if (!pair->result.passed) {
        fail(&pair->result.cause, "%s is the first stage to fail: %s", pair->stage.text, pair->result.cause.text);
    } else if (!has_lone_array && !(has_output[0] && has_output[1])) {
        pair->result.passed = fail(&pair->result.cause, "they agree as far as %s, but the %s has no output stage",
                                   pair->stage.text, has_output[0] ? "candidate" : "golden");
    }
}

void judge_stages(judged_pair *pair, const run_files runs[2], const criteria *wanted) {
    run_stages *read = allocate(2 * sizeof *read);
    if (read_run(&read[0], &runs[0], &pair->result.cause) && read_run(&read[1], &runs[1], &pair->result.cause))
        judge_runs(pair, read, wanted);
    for (int side = 0; side < 2; side++)
        for (int number = 0; number < MAX_STAGES; number++) array_free(&read[side].arrays[number]);
    free(read);
}
