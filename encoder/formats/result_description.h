// The library's results in the terms of the record.
#pragma once
#include "encoder/formats/record.h"
#include "encoder/glmvis.h"

// Describes the whole of which `part` is the first part. Call description_free afterwards.
void describe_result(description *what, const char *path, const glmvis_result *part, const encode_settings *settings);
// Adds what is known only at the end. Call it after output_begin and before output_end.
void describe_last_part(description *what, const glmvis_result *part);
