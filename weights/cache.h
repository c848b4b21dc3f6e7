// The download cache, which `glmvis pull` shares with huggingface_hub and its `hf` command.
#pragma once
#include "weights/checkpoint.h"

// The file in which `hf auth login` keeps its token.
file_path cache_token_file(void);

// The folder of a repository, "OWNER/NAME", with its blobs/, refs/ and snapshots/. It may not exist.
file_path cache_repository(const char *repository);

// Offers each place in the cache that may hold the tower, the likeliest first, until `accept` returns true.
bool cache_search(bool (*accept)(const char *path, void *context), void *context);
