// One image, for the commands that take no list of inputs.
#pragma once
#include "encoder/media/media.h"

typedef struct {
    canvas pixels;
    media_plan plan;
    media_part part;
} still;

// Refuses an input of several parts. The failure gives the cause; the caller adds the input's name.
bool still_load(still *out, const media_source *source, const media_options *options, failure *why);
// The same for a path on the command line, which may be a pipe's or `-`. The failure names it.
bool still_load_path(still *out, const char *path, const media_options *options, failure *why);
