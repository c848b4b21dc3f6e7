// Counts of requests, in Prometheus's text format.
#pragma once
#include "encoder/commands/serve/exchange.h"

// Call it once the answer has been sent, or given up.
void metrics_count(const exchange *ended);
bool answer_metrics(exchange *asked);
