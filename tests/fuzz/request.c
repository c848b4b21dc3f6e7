// Any bytes as a request to the server, after the HTTP library has read it. Its lines are the path, the Host and
// Authorization headers and the query, and the rest is the body. The encoder has no weights, and nothing is pushed.
#include "base/containers.h"
#include "encoder/commands/serve/push.h"
#include "encoder/commands/serve/routes.h"
#include "encoder/commands/serve/sglang.h"
#include "encoder/core/scheduler.h"

#include <locale.h>
#include <stdlib.h>

// These take the place of push.c.
#pragma GCC diagnostic ignored "-Wunused-parameter"
bool push_start(failure *why) { return true; }
void push_close_idle(void) {}
void push_stop(void) {}
push *push_open(ip_endpoint target, span heading, span payload, failure *why) { return NULL; }
bool push_advance(push *self, double seconds) { abort(); }
void push_close(push *self) { abort(); }

static server serving = {
    .default_format = &raw_format,
    .access.is_on_loopback = true,
    .limits = {.memory_bytes = 4 << 20, .body_bytes = 4000, .answer_bytes = 1 << 20, .queued_inputs = 8},
    .serves_sglang = true,
};

static void answer(exchange *asked, char *text, size_t size) {
    char *rest = text, *query;
    asked->path = strsep(&rest, "\n");
    asked->host = strsep(&rest, "\n");
    asked->authorization = strsep(&rest, "\n");
    query = strsep(&rest, "\n");
    if (!rest) return;
    serving.access.key = *asked->authorization ? "key" : NULL;
    while (query && *query) {
        arrput(asked->query, strsep(&query, "="));
        arrput(asked->query, query ? strsep(&query, "&") : "true");
    }
    asked->stated_bytes = text + size - rest;
    const bool answered = route_admit(asked) &&
                          (!asked->stated_bytes || exchange_add_to_body(asked, rest, asked->stated_bytes)) &&
                          asked->route->answer(asked);
    if (answered != (asked->status == HTTP_OK)) abort();
    if (answered) return;
    answer_refusal(asked);
    const char *refusal = asked->pieces[0].iov_base;
    cJSON *parsed = cJSON_Parse(refusal);
    if (!parsed || mbstowcs(NULL, refusal, 0) == (size_t)-1) abort();
    cJSON_Delete(parsed);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (!serving.encoder) {
        setlocale(LC_CTYPE, "C.UTF-8");
        serving.encoder = scheduler_start(NULL, 1, &(failure){0});
        sem_init(&serving.clip_places, 0, 1);
        serving.defaults.request = DEFAULT_REQUEST_OPTIONS;
        serving.defaults.request.media.only_images = true; // or the time would go to starting ffprobe
    }
    char *text = memcpy(calloc(size + 1, 1), bytes, size);
    network_parse(&(ip_network){0}, text);
    exchange *asked = exchange_open(&serving);
    asked->method = "POST";
    asked->socket = -1;
    asked->client = in6addr_loopback;
    answer(asked, text, size);
    exchange_close(asked);
    sglang_drop_overdue();
    free(text);
    if (serving.held_bytes || serving.queued_inputs) abort();
    return 0;
}
