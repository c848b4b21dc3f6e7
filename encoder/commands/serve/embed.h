// The options that a query may set, and whose defaults the command line sets.
#pragma once
#include "encoder/commands/request.h"

// For an `encode_settings *` and a `const format **`.
// clang-format off
#define QUERY_OPTIONS(settings, kind) \
    CUSTOM_OPTION("-f", "--format", "json|raw|npy|safetensors", parse_format, kind, "default: safetensors"), \
    REQUEST_OPTIONS(&(settings)->request), \
    STREAMS_OPTION(settings)
// clang-format on
