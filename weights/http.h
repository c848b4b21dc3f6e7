// Requests to a Hugging Face hub, through libcurl. Failures give the cause; the caller adds the file's name.
#pragma once
#include "base/failure.h"

#include <stdint.h>

typedef struct http http;

// The token, if not empty, goes to the scheme, host and port of `endpoint`, and to no other that it redirects to.
http *http_open(const char *endpoint, const char *token, failure *why);
void http_close(http *self);

typedef enum {
    HTTP_DONE,
    HTTP_NOT_FOUND,
    HTTP_BUSY,        // 408, 429 or 5xx: the server may answer later
    HTTP_INTERRUPTED, // by the network; another try may get further
    HTTP_NO_RANGES,   // the server sends only whole files
    HTTP_FAILED,
} http_outcome;

// `path` follows the endpoint.
http_outcome http_head(http *self, const char *path, failure *why);

// A header of the last request: from the first response of its redirects that has one, or NULL.
const char *http_first_header(const http *self, const char *name);
// The same from the response that the redirects ended at.
const char *http_last_header(const http *self, const char *name);
// The seconds for which that response asks to be left alone, or -1 if it does not say.
long http_requested_wait(const http *self);

// Takes the next bytes, of a file of `total` bytes in all, or of 0 if that is unknown.
typedef bool http_sink(void *context, const void *bytes, uint64_t count, uint64_t total, failure *why);

// Sends the file from `offset` on to `sink`.
http_outcome http_get(http *self, const char *path, uint64_t offset, http_sink *sink, void *context, failure *why);
