// HTTP through libmicrohttpd.
#pragma once
#include "encoder/commands/serve/server.h"

bool http_load(failure *why);
// Takes over the listening socket, and serves on threads of its own.
bool http_start(server *owner, int listener, failure *why);
// Ends the connections that are too slow. Call it a few times a second.
void http_drop_overdue(void);
// Ends all connections, and joins their threads.
void http_stop(void);
