// The options that a query may set, and whose defaults the command line sets.
#pragma once
#include "encoder/commands/request.h"

// For an `encode_settings *` and a `const format **`.
// clang-format off
#define QUERY_OPTIONS(settings, kind) \
    CUSTOM_OPTION("-f", "--format", "json|raw|npy|safetensors", parse_format, kind, "default: safetensors"), \
    REQUEST_OPTIONS(&(settings)->request), \
    INTEGER_OPTION("--streams", &(settings)->streams, 1, MAX_STREAMS, "write each row N times, as [tokens, N, 4096]")
// clang-format on

// Refuses options that contradict each other.
bool query_check(const encode_settings *settings, const format *kind, failure *why);
