// The download cache, which `glmvis pull` shares with huggingface_hub and its `hf` command.
#pragma once
#include "weights/checkpoint.h"

// $HF_HOME, or its default.
file_path cache_home(void);

// The folder of a repository, "OWNER/NAME", with its blobs/, refs/ and snapshots/. It may not exist.
file_path cache_repository(const char *repository);
