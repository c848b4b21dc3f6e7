// The library's results in the terms of the record.
#pragma once
#include "encoder/formats/record.h"
#include "encoder/glmvis.h"

// Describes the whole of which `part` is a part. The caller frees what->times.
void describe_result(description *what, const char *path, const glmvis_result *part, const encode_settings *settings);
