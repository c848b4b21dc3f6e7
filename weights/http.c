#include "weights/http.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/library.h"

#define CURL_DISABLE_TYPECHECK   // its checks are macros with the functions' names
#define CURL_DISABLE_DEPRECATION // what replaces CURLOPT_PROTOCOLS is later than Ubuntu 22.04
#include <ctype.h>
#include <curl/curl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#undef curl_easy_setopt
#undef curl_easy_getinfo
#define FUNCTIONS(X)                                                                                                   \
    X(curl_easy_init)                                                                                                  \
    X(curl_easy_cleanup)                                                                                               \
    X(curl_easy_setopt)                                                                                                \
    X(curl_easy_getinfo)                                                                                               \
    X(curl_easy_perform)                                                                                               \
    X(curl_getdate)                                                                                                    \
    X(curl_easy_strerror)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static optional_library library = {"downloading", "curl", "libcurl.so.4", FUNCTIONS(LIBRARY_NAME), .pointers = &api};

#define CHECK_THE_HUB "check the network, and HF_ENDPOINT if it is set"

enum { MAX_REDIRECTS = 10, CONNECT_SECONDS = 10, STALLED_SECONDS = 30 };

typedef struct {
    int response; // counted over a request's redirects
    char *line;
} header;

struct http {
    CURL *handle;
    const char *endpoint;
    bool has_token;
    int response;
    header *headers; // a growing array, for the last request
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

static size_t keep_header(char *bytes, size_t one, size_t count, void *argument) {
    (void)one;
    http *self = argument;
    size_t length = count;
    while (length > 0 && isspace((unsigned char)bytes[length - 1])) length--;
    char *line = format_text("%.*s", (int)length, bytes);
    self->response += strncmp(line, "HTTP/", 5) == 0;
    arrput(self->headers, ((header){self->response, line}));
    return count;
}

static void forget_headers(http *self) {
    for (long i = 0; i < arrlen(self->headers); i++) free(self->headers[i].line);
    arrfree(self->headers);
}

http *http_open(const char *endpoint, const char *token, failure *why) {
    if (!library_require(&library, why)) return NULL;
    const long protocols = CURLPROTO_HTTPS | (strncasecmp(endpoint, "https:", 6) ? CURLPROTO_HTTP : 0);
    http *self = allocate(sizeof *self);
    self->handle = allocated(api.curl_easy_init());
    self->endpoint = endpoint;
    self->has_token = *token;
    CURL *handle = self->handle;
    api.curl_easy_setopt(handle, CURLOPT_ERRORBUFFER, self->error);
    api.curl_easy_setopt(handle, CURLOPT_USERAGENT, "glmvis");
    api.curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, keep_header);
    api.curl_easy_setopt(handle, CURLOPT_HEADERDATA, self);
    api.curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    api.curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
    api.curl_easy_setopt(handle, CURLOPT_MAXREDIRS, (long)MAX_REDIRECTS);
    api.curl_easy_setopt(handle, CURLOPT_PROTOCOLS, protocols);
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
    forget_headers(self);
    free(self);
}

static const char *find_header(const http *self, const char *name, int first_response) {
    const size_t length = strlen(name);
    for (long i = 0; i < arrlen(self->headers); i++) {
        const char *line = self->headers[i].line;
        if (self->headers[i].response >= first_response && !strncasecmp(line, name, length) && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    }
    return NULL;
}

const char *http_first_header(const http *self, const char *name) { return find_header(self, name, 0); }
const char *http_last_header(const http *self, const char *name) { return find_header(self, name, self->response); }

static long last_status(const http *self) {
    long status = 0;
    api.curl_easy_getinfo(self->handle, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

long http_requested_wait(const http *self) {
    // As in `"resolvers";r=0;t=55`: no requests remain for 55 seconds.
    const char *limit = http_last_header(self, "RateLimit"), *after = http_last_header(self, "Retry-After");
    char seconds[10];
    if (last_status(self) == 429 && limit && sscanf(limit, "%*[^;]; r = 0 ; t = %9[0-9]", seconds) == 1)
        return strtol(seconds, NULL, 10);
    if (!after) return -1;
    if (*after && !after[strspn(after, "0123456789")]) return strtol(after, NULL, 10);
    const time_t date = api.curl_getdate(after, NULL);
    return date < 0 ? -1 : MAX(date - time(NULL), 0);
}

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
    return status == 404 ? HTTP_NOT_FOUND : is_busy ? HTTP_BUSY : HTTP_FAILED;
}

// URLs stay out of the messages: an endpoint may hold a password, and a redirect a signature.
static http_outcome perform(http *self, const char *path, uint64_t offset, failure *why) {
    char *url = format_text("%s/%s", self->endpoint, path);
    api.curl_easy_setopt(self->handle, CURLOPT_URL, url);
    free(url);
    api.curl_easy_setopt(self->handle, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)offset);
    forget_headers(self);
    const CURLcode code = api.curl_easy_perform(self->handle);
    const long status = last_status(self);
    if (offset && status == 416) return HTTP_DONE; // nothing lies past the offset
    if (status >= 400) return explain_status(self, status, why);
    if (code == CURLE_OK) return HTTP_DONE;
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
    if (last_status(job->session) >= 400) return 0; // an error page, not the file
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
    if (job.refused) *why = refusal;
    return job.refused ? HTTP_FAILED : outcome;
}
