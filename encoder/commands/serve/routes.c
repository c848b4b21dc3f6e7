#include "encoder/commands/serve/routes.h"

#include "base/allocate.h"
#include "encoder/commands/serve/access.h"
#include "encoder/commands/serve/metrics.h"
#include "encoder/commands/serve/sglang.h"

#include <string.h>

static bool check_ready(exchange *asked) {
    const server_state state = asked->server->state;
    return state == SERVER_READY ||
           refuse(asked, HTTP_UNAVAILABLE,
                  state == SERVER_BROKEN ? "the encoder has failed" : "the server is stopping");
}

// It is counted first, so that a server that has found none counted accepts no more.
static bool accept_work(exchange *asked) {
    asked->server->accepted_requests++;
    asked->is_accepted = check_ready(asked);
    if (!asked->is_accepted) asked->server->accepted_requests--;
    return asked->is_accepted;
}

static bool answer_health(exchange *asked) {
    answer_text(asked, copy_text("{\"status\":\"ready\"}\n"));
    return check_ready(asked);
}

static const route routes[] = {
    {"POST", "/embed", FOR_CLIENTS, true, answer_embed},
    {"POST", "/v1/embeddings", FOR_CLIENTS, true, answer_embeddings},
    {"GET", "/v1/models", FOR_CLIENTS, false, answer_models},
    {"GET", "/health", FOR_ANYONE, false, answer_health},
    {"GET", "/metrics", FOR_CLIENTS, false, answer_metrics},
    {"POST", "/encode", FOR_SGLANG, true, answer_sglang_encode},
    // Work that was accepted may still wait for its ranks.
    {"POST", "/scheduler_receive_url", FOR_SGLANG, false, answer_sglang_rank},
    {0},
};

static const route *route_of(const exchange *asked) {
    for (const route *row = routes; row->path; row++)
        if (!strcmp(row->path, asked->path) && (row->audience != FOR_SGLANG || asked->server->serves_sglang))
            return row;
    return NULL;
}

bool route_admit(exchange *asked) {
    const route *found = asked->route = route_of(asked);
    if (!access_check(asked, found ? found->audience : FOR_CLIENTS)) return false;
    if (!found)
        return refuse(asked, HTTP_NOT_FOUND,
                      "there is no such path; this server has /embed, /v1/embeddings, "
                      "/v1/models, /health and /metrics, and with --sglang, /encode and /scheduler_receive_url");
    if (strcmp(strcmp(asked->method, "HEAD") ? asked->method : "GET", found->method) != 0)
        return refuse(asked, HTTP_WRONG_METHOD, "%s takes %s", found->path, found->method);
    return exchange_check_body_size(asked, asked->stated_bytes) && (!found->starts_work || accept_work(asked));
}
