// One request and its answer, apart from the HTTP library. A function here that returns false has refused the request.
#pragma once
#include "encoder/commands/serve/server.h"

#include <sys/uio.h>

enum {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_TOO_LARGE = 413,
    HTTP_CLIENT_LEFT = 499, // nginx's number; it is counted, and never sent
    HTTP_SERVER_ERROR = 500,
    HTTP_UNAVAILABLE = 503,
    HTTP_GATEWAY_TIMEOUT = 504,
};

// How often a thread that waits looks whether its client is still there.
#define WATCH_SECONDS 0.05

typedef struct exchange exchange;

typedef enum {
    FOR_ANYONE,
    FOR_CLIENTS,
    FOR_SGLANG, // which cannot send a key
} route_audience;

typedef struct {
    const char *method, *path;
    route_audience audience;
    bool starts_work; // so it is refused while the server stops
    bool (*answer)(exchange *self);
} route;

struct exchange {
    server *server;
    double start_time;
    int socket;
    ip_address client;

    const char *method, *path;
    const char **query;                                     // an stb_ds array of names and values in turn
    const char *host, *origin, *fetch_site, *authorization; // headers, or NULL
    size_t stated_bytes;                                    // of the body; 0 if it comes in chunks
    const route *route;                                     // NULL if it has none
    bool is_accepted;                                       // as work, which the server finishes before it stops
    char *body;                                             // followed by a NUL
    size_t body_bytes, body_capacity;

    int status;
    failure why; // unless the status is HTTP_OK
    const char *content_type;
    char grid[48], shape[72], damage[256]; // headers, unless they are empty
    struct iovec *pieces;                  // of the answer; this and the next two are stb_ds arrays
    void **copies;
    glmvis_result **results; // in order, each input's parts together
    size_t answer_bytes, held_bytes;
};

exchange *exchange_open(server *owner);
void exchange_close(exchange *self);

// Sets the status and the message, and returns false.
bool refuse(exchange *self, int status, const char *format, ...) __attribute__((format(printf, 3, 4)));
// For a failure that is already in self->why.
bool refuse_as(exchange *self, int status);

// Counts bytes against the server's memory until the exchange is closed.
bool exchange_hold(exchange *self, size_t bytes);
bool exchange_check_client(exchange *self);
bool exchange_check_body_size(exchange *self, size_t bytes);
bool exchange_add_to_body(exchange *self, const char *bytes, size_t size);

// These add to the answer. What is lent stays valid until the exchange is closed.
void answer_lend(exchange *self, const void *bytes, size_t size);
bool answer_copy(exchange *self, const void *bytes, size_t size);
// Takes over the text. It is for short ones, and so is never refused.
void answer_text(exchange *self, char *text);
// Writes an array into the answer. The rows of `lent`, unless that is NULL, are sent from where they lie.
typedef struct {
    output out;
    exchange *target;
    const glmvis_result *lent;
} answer_output;

void answer_output_open(answer_output *self, exchange *target, const format *kind, const description *what,
                        const encode_settings *settings);
// Replaces the answer by the refusal.
void answer_refusal(exchange *self);

#ifdef __clang_analyzer__ // as in failure.h
#define refuse(...) (refuse(__VA_ARGS__) && false)
#endif
