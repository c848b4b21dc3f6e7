// Downloading the tower's share of the official repository into the cache.
#pragma once
#include "weights/checkpoint.h"

#include <stdint.h>

typedef struct {
    // Called as a file's bytes arrive. `total` is 0 if the hub does not give it.
    void (*progress)(const char *name, uint64_t done, uint64_t total);
    void (*notice)(const char *format, ...) __attribute__((format(printf, 1, 2)));
} pull_observer;

// The name of the variable that forbids downloads, as huggingface_hub reads them; NULL if none does.
const char *pull_offline_variable(void);

// Fetches what is missing or damaged, and gives the checkpoint folder. An unfinished download is kept for the next
// call.
bool weights_pull(file_path *folder, const pull_observer *observer, failure *why);
