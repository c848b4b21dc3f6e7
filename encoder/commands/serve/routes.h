// The table of routes, and what a request passes before its body is read.
#pragma once
#include "encoder/commands/serve/exchange.h"

// Sets the request's route, and looks at all but its body.
bool route_admit(exchange *asked);

bool answer_embed(exchange *asked);
bool answer_embeddings(exchange *asked);
bool answer_models(exchange *asked);
