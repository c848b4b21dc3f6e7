// A verdict for people, for scripts, and as a picture.
#pragma once
#include "encoder/commands/compare/verdict.h"
#include "kernels/model.h"

// `paths` are the golden's and the candidate's; one that is missing is NULL. `image` may be NULL.
void report_text(const verdict *result, const char *const paths[2], const char *image);
void report_json(const verdict *result, const char *const paths[2], const char *image);

// Colours each token by its error, beside `image` unless that is NULL. For a video, it shows the worst token's pair.
bool report_heatmap(const char *path, const verdict *result, const float *row_l2, const canvas *image, failure *why);
