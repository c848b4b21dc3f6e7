// Compares two runs stage by stage.
#pragma once
#include "encoder/commands/compare/reader.h"
#include "encoder/commands/compare/verdict.h"

// One run's open files: a file of every stage, a file of one, or a folder of dumps that are named for their stages.
typedef struct {
    reader *files;
    size_t count;
    bool is_folder;
} run_files;

// Fills in the pair's stages. Its result is that of the first stage that fails, or else of the last.
void judge_stages(judged_pair *pair, const run_files runs[2], const criteria *wanted);
