#include "weights/http.h"

#include "base/allocate.h"
#include "base/library.h"

#define CURL_DISABLE_TYPECHECK // its checks are macros with the functions' names
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef curl_easy_setopt
#undef curl_easy_getinfo
#define FUNCTIONS(X)                                                                                                   \
    X(curl_easy_init)                                                                                                  \
    X(curl_easy_cleanup)                                                                                               \
    X(curl_easy_setopt)                                                                                                \
    X(curl_easy_getinfo)                                                                                               \
    X(curl_easy_perform)                                                                                               \
    X(curl_easy_header)                                                                                                \
    X(curl_easy_strerror)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;

#define CHECK_THE_HUB "check the network, and HF_ENDPOINT if it is set"

enum { MAX_REDIRECTS = 10, CONNECT_SECONDS = 10, STALLED_SECONDS = 30 };

struct http {
    CURL *handle;
    const char *endpoint;
    bool has_token;
    char error[CURL_ERROR_SIZE];
};

typedef struct {
    http *session;
    uint64_t offset;
    http_sink *sink;
    void *context;
    failure *why;
    bool refused;
} transfer;

http *http_open(const char *endpoint, const char *token, failure *why) {
    if (!library_load("libcurl.so.4", FUNCTIONS(LIBRARY_NAME), &api, why))
        return fail(why, "downloading needs libcurl (%s); install the package curl", why->text), NULL;
    http *self = allocate(sizeof *self);
    self->handle = allocated(api.curl_easy_init());
    self->endpoint = endpoint;
    self->has_token = *token;
    CURL *handle = self->handle;
    api.curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, self->error);
    api.curl_easy_setopt(handle, CURLOPT_USERAGENT, "glmvis");
    api.curl_easy_setopt(handle, CURLOPT_FAILONERROR, 1L);
    api.curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    api.curl_easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    api.curl_easy_setopt(handle, CURLOPT_PROTOCOLS_STR, strncasecmp(endpoint, "https:", 6) ? "http,https" : "https");
    api.curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    api.curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    api.curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)STALLED_SECONDS);
    if (self->has_token) { // libcurl drops credentials when a redirect changes the scheme, host or port
        api.curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        api.curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, token);
    }
    return self;
}

void http_close(http *self) {
    if (!self) return;
    api.curl_easy_cleanup(self->handle);
    free(self);
}

static const char *header_of(http *self, const char *name, int request) {
    struct curl_header *header;
    return api.curl_easy_header(self->handle, name, 0, CURLH_HEADER, request, &header) ? NULL : header->value;
}

const char *http_first_header(http *self, const char *name) {
    const char *value = NULL;
    for (int request = 0; !value && request <= MAX_REDIRECTS; request++) value = header_of(self, name, request);
    return value;
}

const char *http_last_header(http *self, const char *name) { return header_of(self, name, -1); }

static http_outcome explain_status(http *self, long status, failure *why) {
    const bool is_busy = status == 408 || status == 429 || status >= 500, is_denied = status == 401 || status == 403;
    const char *remedy = is_busy           ? "try again later"
                         : !is_denied      ? CHECK_THE_HUB
                         : self->has_token ? "check that your token (HF_TOKEN, or that of `hf auth login`) may read it"
                                           : "set HF_TOKEN to a token that may read it";
    const char *message = http_last_header(self, "X-Error-Message");
    fail(why, "the hub answered %ld (%.200s); %s", status,
         message         ? message
         : is_denied     ? "access denied"
         : status == 404 ? "not found"
                         : "an error",
         remedy);
    return status == 404 ? HTTP_NOT_FOUND : is_busy ? HTTP_INTERRUPTED : HTTP_FAILED;
}

// URLs stay out of the messages: an endpoint may hold a password, and a redirect a signature.
static http_outcome perform(http *self, const char *path, uint64_t offset, failure *why) {
    char *url = format_text("%s/%s", self->endpoint, path);
    api.curl_easy_setopt(self->handle, CURLOPT_URL, url);
    free(url);
    api.curl_easy_setopt(self->handle, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)offset);
    const CURLcode code = api.curl_easy_perform(self->handle);
    long status = 0;
    api.curl_easy_getinfo(self->handle, CURLINFO_RESPONSE_CODE, &status);
    if (offset && status == 416) return HTTP_DONE; // nothing lies past the offset
    if (code == CURLE_OK) return HTTP_DONE;
    if (code == CURLE_HTTP_RETURNED_ERROR) return explain_status(self, status, why);
    fail(why, "%s; " CHECK_THE_HUB, self->error[0] ? self->error : api.curl_easy_strerror(code));
    return code == CURLE_RANGE_ERROR ? HTTP_NO_RANGES : HTTP_INTERRUPTED;
}

http_outcome http_head(http *self, const char *path, failure *why) {
    api.curl_easy_setopt(self->handle, CURLOPT_NOBODY, 1L);
    return perform(self, path, 0, why);
}

static size_t receive(char *bytes, size_t one, size_t count, void *argument) {
    (void)one;
    transfer *job = argument;
    curl_off_t length = -1;
    api.curl_easy_getinfo(job->session->handle, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    job->refused = !job->sink(job->context, bytes, count, length < 0 ? 0 : job->offset + length, job->why);
    return job->refused ? 0 : count;
}

http_outcome http_get(http *self, const char *path, uint64_t offset, http_sink *sink, void *context, failure *why) {
    failure refusal;
    transfer job = {self, offset, sink, context, &refusal, false};
    api.curl_easy_setopt(self->handle, CURLOPT_HTTPGET, 1L);
    api.curl_easy_setopt(self->handle, CURLOPT_WRITEFUNCTION, receive);
    api.curl_easy_setopt(self->handle, CURLOPT_WRITEDATA, &job);
    const http_outcome outcome = perform(self, path, offset, why);
    return job.refused ? (*why = refusal, HTTP_FAILED) : outcome;
}
