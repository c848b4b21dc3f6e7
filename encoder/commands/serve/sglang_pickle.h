// Writes the pickle of SGLang's EmbeddingData, which goes before the rows. Nothing here reads a pickle.
#pragma once
#include "encoder/commands/serve/exchange.h"
#include "encoder/media/image/span.h"

typedef struct {
    const char *id;
    int count, index; // num_parts and part_idx
} sglang_part;

// Describes the request's results, or its refusal. The caller frees the data.
span sglang_pickle(const sglang_part *part, const exchange *asked);
