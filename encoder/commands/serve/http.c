#include "encoder/commands/serve/http.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/library.h"
#include "encoder/commands/serve/metrics.h"
#include "encoder/commands/serve/routes.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>
#include <strings.h>
#include <sys/param.h>
#include <sys/queue.h>

#if __has_include(<microhttpd.h>)
#include <microhttpd.h>
#endif

#if MHD_VERSION >= 0x00097300 // the first that sends an answer in pieces
#define FUNCTIONS(X)                                                                                                   \
    X(MHD_start_daemon)                                                                                                \
    X(MHD_stop_daemon)                                                                                                 \
    X(MHD_get_connection_info)                                                                                         \
    X(MHD_get_connection_values_n)                                                                                     \
    X(MHD_lookup_connection_value)                                                                                     \
    X(MHD_create_response_from_iovec)                                                                                  \
    X(MHD_add_response_header)                                                                                         \
    X(MHD_queue_response)                                                                                              \
    X(MHD_destroy_response)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;

static optional_library library = {"serving", "libmicrohttpd-dev", "libmicrohttpd.so.12", FUNCTIONS(LIBRARY_NAME),
                                   .pointers = &api};

enum {
    // These are told that there are too many. Any more are closed unanswered.
    SPARE_CONNECTIONS = 64,
    // For the headers, and for each read of the body.
    BUFFER_BYTES = 256 << 10,
    // So much of a refused body is read, since a client that is cut off while it sends may not see the answer.
    DISCARDED_BYTES = 64 << 20,
};

_Static_assert(sizeof(struct MHD_IoVec) == sizeof(struct iovec), "an answer's pieces are passed as they are");

// libmicrohttpd ends a silent connection. The deadline ends one that trickles.
typedef struct connection {
    LIST_ENTRY(connection) link;
    int socket;
    bool is_spare;
    _Atomic double deadline;
    size_t discarded_bytes;
    bool is_answered;
} connection;

static struct MHD_Daemon *listening;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, connection) connections;

static void allow_time(connection *self, const server *owner, double from, size_t bytes) {
    self->deadline = from + owner->limits.seconds + (double)bytes / SLOWEST_BYTES_PER_SECOND;
}

void http_drop_overdue(void) {
    const double now = omp_get_wtime();
    pthread_mutex_lock(&lock);
    for (const connection *each = LIST_FIRST(&connections); each; each = LIST_NEXT(each, link))
        if (each->deadline < now) shutdown(each->socket, SHUT_RDWR);
    pthread_mutex_unlock(&lock);
}

// The socket is still open at both calls.
static void on_connection(void *context, struct MHD_Connection *handle, void **slot,
                          enum MHD_ConnectionNotificationCode event) {
    server *owner = context;
    pthread_mutex_lock(&lock);
    connection *self = *slot;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        self = *slot = allocate(sizeof *self);
        self->socket = api.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
        self->is_spare = ++owner->connections > MAX_CONNECTIONS;
        allow_time(self, owner, omp_get_wtime(), 0);
        LIST_INSERT_HEAD(&connections, self, link);
    } else {
        owner->connections--;
        LIST_REMOVE(self, link);
        free(self);
    }
    pthread_mutex_unlock(&lock);
}

static connection *connection_of(struct MHD_Connection *handle) {
    return api.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
}

static const char *header(struct MHD_Connection *handle, const char *name) {
    return api.MHD_lookup_connection_value(handle, MHD_HEADER_KIND, name);
}

static enum MHD_Result add_to_query(void *context, enum MHD_ValueKind kind, const char *name, size_t name_length,
                                    const char *value, size_t value_length) {
    (void)kind;
    exchange *asked = context;
    if (strlen(name) != name_length || (value && strlen(value) != value_length))
        return refuse(asked, HTTP_BAD_REQUEST, "the query holds a NUL");
    if (!*name && !value) return MHD_YES; // a stray &
    arrput(asked->query, name);
    arrput(asked->query, value ? value : "true");
    return MHD_YES;
}

static bool read_headers(exchange *asked, struct MHD_Connection *handle) {
    const connection *link = connection_of(handle);
    const char *length = header(handle, MHD_HTTP_HEADER_CONTENT_LENGTH);
    const char *coding = header(handle, MHD_HTTP_HEADER_CONTENT_ENCODING);
    asked->socket = link->socket;
    asked->client =
        endpoint_of_socket(api.MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr).host;
    asked->host = header(handle, MHD_HTTP_HEADER_HOST);
    asked->origin = header(handle, MHD_HTTP_HEADER_ORIGIN);
    asked->fetch_site = header(handle, "Sec-Fetch-Site");
    asked->authorization = header(handle, MHD_HTTP_HEADER_AUTHORIZATION);
    asked->stated_bytes = length ? strtoull(length, NULL, 10) : 0;
    if (!route_admit(asked)) return false;
    if (link->is_spare)
        return refuse(asked, HTTP_UNAVAILABLE, "the server has its limit of %d connections; try again",
                      MAX_CONNECTIONS);
    if (coding && strcasecmp(coding, "identity") != 0)
        return refuse(asked, HTTP_BAD_REQUEST, "this server takes no Content-Encoding; send the body uncompressed");
    api.MHD_get_connection_values_n(handle, MHD_GET_ARGUMENT_KIND, add_to_query, asked);
    return asked->status == HTTP_OK;
}

static void add_headers(struct MHD_Response *response, const exchange *asked, const connection *link) {
    const int status = asked->status;
    const bool is_last = link->is_spare || asked->server->state != SERVER_READY;
    const char *const headers[][2] = {
        {MHD_HTTP_HEADER_CONTENT_TYPE, asked->content_type},
        {"X-Content-Type-Options", "nosniff"},
        {"Glmvis-Grid-THW", asked->grid},
        {"Glmvis-Shape", asked->shape},
        {"Glmvis-Damage", asked->damage},
        {MHD_HTTP_HEADER_WWW_AUTHENTICATE, status == HTTP_UNAUTHORIZED ? "Bearer" : ""},
        {MHD_HTTP_HEADER_ALLOW, status == HTTP_WRONG_METHOD ? asked->route->method : ""},
        {MHD_HTTP_HEADER_RETRY_AFTER, status == HTTP_UNAVAILABLE ? "1" : ""},
        {MHD_HTTP_HEADER_CONNECTION, is_last ? "close" : ""},
    };
    for (size_t i = 0; i < sizeof headers / sizeof *headers; i++)
        if (*headers[i][1]) api.MHD_add_response_header(response, headers[i][0], headers[i][1]);
}

static enum MHD_Result send_answer(exchange *asked, struct MHD_Connection *handle) {
    connection *link = connection_of(handle);
    if (asked->status == HTTP_CLIENT_LEFT) return MHD_NO;
    if (asked->status != HTTP_OK) answer_refusal(asked);
    struct MHD_Response *response =
        allocated(api.MHD_create_response_from_iovec((const void *)asked->pieces, arrlen(asked->pieces), NULL, NULL));
    add_headers(response, asked, link);
    allow_time(link, asked->server, omp_get_wtime(), asked->answer_bytes);
    link->is_answered = true;
    const enum MHD_Result queued = api.MHD_queue_response(handle, asked->status, response);
    api.MHD_destroy_response(response);
    return queued;
}

static enum MHD_Result begin(exchange *asked, struct MHD_Connection *handle) {
    connection *link = connection_of(handle);
    link->discarded_bytes = 0;
    link->is_answered = false;
    allow_time(link, asked->server, asked->start_time, 0);
    if (read_headers(asked, handle)) return MHD_YES;
    const bool spares_body = header(handle, MHD_HTTP_HEADER_EXPECT) || asked->stated_bytes > DISCARDED_BYTES;
    return spares_body ? send_answer(asked, handle) : MHD_YES;
}

// libmicrohttpd can answer before a body or after it, but not within it.
static enum MHD_Result take_body(exchange *asked, connection *link, const char *bytes, size_t size) {
    if (asked->status != HTTP_OK)
        link->discarded_bytes += size;
    else if (!exchange_add_to_body(asked, bytes, size))
        answer_refusal(asked); // which frees what has come
    allow_time(link, asked->server, asked->start_time, asked->body_bytes + link->discarded_bytes);
    return link->discarded_bytes <= MAX(asked->stated_bytes, DISCARDED_BYTES);
}

// It is called for the headers, for each piece of the body, and once more at the end.
static enum MHD_Result on_request(void *context, struct MHD_Connection *handle, const char *path, const char *method,
                                  const char *version, const char *bytes, size_t *size, void **slot) {
    (void)version;
    exchange *asked = *slot;
    connection *link = connection_of(handle);
    if (!asked) {
        asked = *slot = exchange_open(context);
        asked->method = method;
        asked->path = path;
        return begin(asked, handle);
    }
    const size_t arrived = *size;
    *size = 0;
    if (link->is_answered) return MHD_YES;
    if (arrived) return take_body(asked, link, bytes, arrived);
    link->deadline = INFINITY;
    omp_set_num_threads(1); // or each connection that prints numbers would keep a team of threads
    if (asked->status == HTTP_OK) asked->route->answer(asked);
    return send_answer(asked, handle);
}

static void on_request_end(void *context, struct MHD_Connection *handle, void **slot,
                           enum MHD_RequestTerminationCode ending) {
    exchange *asked = *slot;
    if (!asked) return;
    *slot = NULL;
    if (ending != MHD_REQUEST_TERMINATED_COMPLETED_OK && asked->status == HTTP_OK) asked->status = HTTP_CLIENT_LEFT;
    metrics_count(asked);
    exchange_close(asked);
    allow_time(connection_of(handle), context, omp_get_wtime(), 0);
}

bool http_start(server *owner, int listener, failure *why) {
    const unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;
    // clang-format off
    listening = api.MHD_start_daemon(flags, 0, NULL, NULL, on_request, owner,
        MHD_OPTION_LISTEN_SOCKET, listener,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)(MAX_CONNECTIONS + SPARE_CONNECTIONS),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)BUFFER_BYTES,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)ceil(owner->limits.seconds),
        MHD_OPTION_NOTIFY_CONNECTION, on_connection, owner,
        MHD_OPTION_NOTIFY_COMPLETED, on_request_end, owner,
        MHD_OPTION_END);
    // clang-format on
    return listening || fail(why, "libmicrohttpd could not start: %m");
}

void http_stop(void) { api.MHD_stop_daemon(listening); }

#else
static optional_library library = {.purpose = "serving", .package = "libmicrohttpd-dev, 0.9.73 or later"};

bool http_start(server *owner, int listener, failure *why) {
    (void)owner;
    (void)listener;
    return http_load(why);
}

void http_drop_overdue(void) {}
void http_stop(void) {}
#endif

bool http_load(failure *why) { return library_require(&library, why); }
