// One image, for the commands that take no list of inputs.
#pragma once
#include "encoder/media/media.h"

// Refuses an input of several parts. The failure gives the cause; the caller adds the input's name.
bool still_load(canvas *out, media_plan *plan, const media_source *source, const media_options *options, failure *why);
