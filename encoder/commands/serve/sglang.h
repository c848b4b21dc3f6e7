// SGLang's encoder protocol, as of its release 1.0.1, for images.
//
// Its language side splits a prompt's images into parts, and posts each to an encoder's /encode. Each of its ranks
// posts its address to /scheduler_receive_url, before or after. The rows are pushed to every rank over ZeroMQ, and only
// then is /encode answered.
#pragma once
#include "encoder/commands/serve/exchange.h"

bool sglang_start(failure *why);
// These two do nothing if it has not started. Call the first a few times a second.
void sglang_drop_overdue(void);
void sglang_stop(void);

bool answer_sglang_encode(exchange *asked);
bool answer_sglang_rank(exchange *asked);
