#include "encoder/commands/serve/exchange.h"

#include "base/allocate.h"
#include "base/containers.h"

#include <omp.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/param.h>

exchange *exchange_open(server *owner) {
    exchange *self = allocate(sizeof *self);
    self->server = owner;
    self->start_time = omp_get_wtime();
    self->status = HTTP_OK;
    self->content_type = "application/json";
    return self;
}

static void free_contents(exchange *self) {
    for (long i = 0; i < arrlen(self->copies); i++) free(self->copies[i]);
    for (long i = 0; i < arrlen(self->results); i++) glmvis_result_free(self->results[i]);
    arrfree(self->copies);
    arrfree(self->results);
    arrfree(self->pieces);
    free(self->body);
    self->body = NULL;
    self->server->held_bytes -= self->held_bytes;
    self->held_bytes = 0;
    self->answer_bytes = 0;
}

void exchange_close(exchange *self) {
    free_contents(self);
    arrfree(self->query);
    self->server->accepted_requests -= self->is_accepted;
    free(self);
}

bool(refuse)(exchange *self, int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char text[sizeof self->why.text];
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fail(&self->why, "%s", text);
    return refuse_as(self, status);
}

bool refuse_as(exchange *self, int status) {
    self->status = status;
    return false;
}

bool exchange_hold(exchange *self, size_t bytes) {
    server *owner = self->server;
    for (size_t held = owner->held_bytes; held + bytes <= owner->limits.memory_bytes;) {
        if (!atomic_compare_exchange_weak(&owner->held_bytes, &held, held + bytes)) continue;
        self->held_bytes += bytes;
        return true;
    }
    return refuse(self, HTTP_UNAVAILABLE, "the server's memory for requests and answers is full; try again");
}

bool exchange_check_client(exchange *self) {
    return poll(&(struct pollfd){.fd = self->socket, .events = POLLRDHUP}, 1, 0) <= 0 ||
           refuse(self, HTTP_CLIENT_LEFT, "the client left");
}

bool exchange_check_body_size(exchange *self, size_t bytes) {
    const size_t limit = self->server->limits.body_bytes;
    if (bytes && strcmp(self->method, "POST") != 0) return refuse(self, HTTP_BAD_REQUEST, "only a POST takes a body");
    return bytes <= limit || refuse(self, HTTP_TOO_LARGE, "the body is past this server's limit of %zu bytes", limit);
}

// Only what has arrived is counted, since untouched pages cost nothing, and a client may state a size and stall.
bool exchange_add_to_body(exchange *self, const char *bytes, size_t size) {
    const size_t total = self->body_bytes + size;
    if (!exchange_check_body_size(self, total) || !exchange_hold(self, size)) return false;
    if (total > self->body_capacity) {
        const size_t capacity = self->stated_bytes >= total ? self->stated_bytes : 2 * total;
        char *grown = realloc(self->body, capacity + 1);
        if (!grown) return refuse(self, HTTP_UNAVAILABLE, "out of memory");
        self->body = grown;
        self->body_capacity = capacity;
    }
    memcpy(self->body + self->body_bytes, bytes, size);
    self->body[total] = '\0';
    self->body_bytes = total;
    return true;
}

void answer_lend(exchange *self, const void *bytes, size_t size) {
    arrput(self->pieces, ((struct iovec){(void *)bytes, size}));
    self->answer_bytes += size;
}

bool answer_copy(exchange *self, const void *bytes, size_t size) {
    if (!exchange_hold(self, size)) return false;
    void *copy = malloc(size);
    if (!copy) return refuse(self, HTTP_UNAVAILABLE, "out of memory");
    arrput(self->copies, copy);
    answer_lend(self, memcpy(copy, bytes, size), size);
    return true;
}

void answer_text(exchange *self, char *text) {
    arrput(self->copies, text);
    answer_lend(self, text, strlen(text));
}

static bool write_to_answer(void *context, const void *bytes, size_t size, failure *why) {
    (void)why; // it is the exchange's own
    const answer_output *self = context;
    if (!self->lent || bytes != self->lent->values) return answer_copy(self->target, bytes, size);
    answer_lend(self->target, bytes, size);
    return true;
}

void answer_output_open(answer_output *self, exchange *target, const format *kind, const description *what,
                        const encode_settings *settings) {
    *self = (answer_output){
        .out = {.kind = kind, .settings = settings, .what = what, .write = write_to_answer, .context = self},
        .target = target,
    };
}

static const char *error_type(int status) {
    switch (status) {
    case HTTP_UNAUTHORIZED: return "authentication_error";
    case HTTP_FORBIDDEN: return "permission_error";
    case HTTP_NOT_FOUND: return "not_found_error";
    case HTTP_TOO_LARGE: return "request_too_large";
    case HTTP_UNAVAILABLE: return "unavailable_error";
    default: return status < HTTP_SERVER_ERROR ? "invalid_request_error" : "server_error";
    }
}

void answer_refusal(exchange *self) {
    free_contents(self);
    self->content_type = "application/json";
    cJSON *object = cJSON_CreateObject();
    cJSON *error = cJSON_AddObjectToObject(object, "error");
    json_add_name(error, "message", self->why.text);
    cJSON_AddStringToObject(error, "type", error_type(self->status));
    // SGLang looks for it here.
    if (self->route && self->route->audience == FOR_SGLANG) json_add_name(object, "message", self->why.text);
    answer_text(self, json_line(object));
}
