// Every stage of one image in one safetensors file, as tensors named patches, embed, block:0 ... downsample and output.
#pragma once
#include "encoder/formats/array.h"
#include "encoder/formats/format.h"

// Stages are numbered in the order in which they run, with room for the deepest tower.
enum { MAX_STAGES = MAX_DEPTH + 4, OUTPUT_STAGE = MAX_STAGES - 1 };

#define STAGE_NAMES "the stages are patches, embed, block:0 onwards, downsample and output"

typedef struct {
    char text[16];
} stage_text;

int stage_number(stage point);
// In a tower of `depth` blocks. MAX_STAGES follows the last.
int stage_after(int number, int depth);
stage_text stage_name_of(int number);
// Also takes block0, block_00, block-0 and block.0, as ports name their dumps. -1 if the name is no stage's.
int stage_number_named(const char *name);

// In place of output_begin. Each stage's values follow by output_bytes, and then output_end.
bool stages_begin(output *out, int depth, failure *why);

// Whether the file is safetensors with several tensors that are named for stages.
bool holds_stages(span file);
// Fills in those that the file has. `out` starts zeroed; call array_free on each in either case.
bool stages_read(stored_array out[MAX_STAGES], span file, failure *why);
