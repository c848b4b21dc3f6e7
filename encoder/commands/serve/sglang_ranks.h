// Where a part of SGLang's request meets the ranks that want it, whichever comes first.
#pragma once
#include "encoder/commands/serve/exchange.h"
#include "encoder/media/image/span.h"

enum { MAX_MEETINGS = 8192, MAX_RANKS = 256 };

// A rank's side. If the part has failed already, *failed_pickle is a copy of what to tell the rank, for the caller to
// free.
bool ranks_register(exchange *asked, const char *id, ip_endpoint rank, int rank_count, span *failed_pickle);

// The part's side.
typedef struct meeting meeting;

meeting *ranks_join(exchange *asked, const char *id);

typedef enum { RANK_FOUND, RANK_AWAITED, RANKS_SERVED } rank_step;
// Gives each rank once. It waits for one for up to `seconds`.
rank_step ranks_next(meeting *self, ip_endpoint *rank, double seconds);

// Unless `failed_pickle` is empty, it is kept for the ranks that are yet to register. Returns those that have
// registered but were not given out, as an stb_ds array.
ip_endpoint *ranks_leave(meeting *self, span failed_pickle, double kept_seconds);

// Forgets ranks whose part never came, and failures that no rank asked for.
void ranks_drop_overdue(void);
