// What the threads of `glmvis serve` share. Each connection has a thread, which waits for the encoder like any caller.
//
//     http.c reads a request -> routes.c admits it -> embed.c, openai.c or sglang.c -> encoding.c -> the library
#pragma once
#include "encoder/commands/serve/address.h"
#include "encoder/formats/format.h"
#include "encoder/glmvis.h"

#include <semaphore.h>
#include <stdatomic.h>

enum {
    MAX_CONNECTIONS = 1024,
    MAX_REQUEST_INPUTS = 2048,   // as OpenAI's service has
    MAX_OPEN_CLIPS_AND_PDFS = 8, // each takes processes, whose memory the library does not count
    // A body or an answer may take the time-out, and then a second for each so many bytes.
    SLOWEST_BYTES_PER_SECOND = 100000,
};

typedef struct {
    const char *key;     // or NULL
    ip_network *allowed; // an stb_ds array; empty for any address
    bool is_on_loopback;
} access_policy;

typedef struct {
    size_t memory_bytes; // for all bodies and answers
    size_t body_bytes, answer_bytes;
    int queued_inputs;
    double seconds;
} server_limits;

typedef enum { SERVER_READY, SERVER_STOPPING, SERVER_BROKEN } server_state;

typedef struct {
    // These do not change while it serves.
    glmvis_encoder *encoder;
    encode_settings defaults; // whose request is not yet completed, so that a query can still change it
    const format *default_format;
    access_policy access;
    server_limits limits;
    bool serves_sglang;

    _Atomic server_state state;
    sem_t should_stop, clip_places;
    atomic_int connections, accepted_requests, queued_inputs;
    atomic_size_t held_bytes, encoded_inputs, encoded_tokens;
} server;
