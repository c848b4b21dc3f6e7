// A verdict for people, for scripts, and as a picture.
#pragma once
#include "encoder/commands/compare/verdict.h"
#include "kernels/model.h"

void report_text(const judged_pair *pair);
void report_json(const judged_pair *pair);

// Colours each token by its error, beside `image` unless that is NULL. For a video, it shows the worst token's pair.
bool report_heatmap(const char *path, const verdict *result, const float *row_l2, const canvas *image, failure *why);
