// glmvis encode --stage all: every stage of one image in one file.
#pragma once
#include "encoder/commands/request.h"

// `path` is NULL for standard output. Returns the exit status.
int encode_all_stages(request *asked, const char *path);
