// Pushes messages over ZeroMQ. A connection is kept for a while, for the next message to the same place.
#pragma once
#include "base/failure.h"
#include "encoder/commands/serve/address.h"
#include "encoder/media/image/span.h"

bool push_start(failure *why);
// These two do nothing if it has not started.
void push_close_idle(void);
void push_stop(void);

typedef struct push push;

// A message of these two frames, or of the first if the second is empty. They stay valid until push_close.
push *push_open(ip_endpoint target, span heading, span payload, failure *why);
// Returns whether the message is on its way. It waits for that for up to `seconds`.
bool push_advance(push *self, double seconds);
// Drops what is not on its way.
void push_close(push *self);
