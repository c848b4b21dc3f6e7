// Who may ask, and where results may be pushed.
#pragma once
#include "encoder/commands/serve/exchange.h"

#define KEY_VARIABLE "GLMVIS_API_KEY"

// Fails if the policy leaves a server on this address open to other machines.
bool access_settle(access_policy *policy, ip_address host, failure *why);

bool access_check(exchange *asked, route_audience audience);
bool access_check_push(exchange *asked, ip_address target);
