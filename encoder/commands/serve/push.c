#include "encoder/commands/serve/push.h"

#include "base/allocate.h"
#include "base/library.h"
#include "base/threads.h"

#include <errno.h>
#include <omp.h>
#include <semaphore.h>
#include <sys/queue.h>

#if __has_include(<zmq.h>)
#include <zmq.h>

#define FUNCTIONS(X)                                                                                                   \
    X(zmq_ctx_new)                                                                                                     \
    X(zmq_ctx_set)                                                                                                     \
    X(zmq_ctx_term)                                                                                                    \
    X(zmq_socket)                                                                                                      \
    X(zmq_setsockopt)                                                                                                  \
    X(zmq_connect)                                                                                                     \
    X(zmq_close)                                                                                                       \
    X(zmq_poll)                                                                                                        \
    X(zmq_send)                                                                                                        \
    X(zmq_msg_init_data)                                                                                               \
    X(zmq_msg_send)                                                                                                    \
    X(zmq_msg_close)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;

static optional_library library = {"serving SGLang", "libzmq3-dev", "libzmq.so.5", FUNCTIONS(LIBRARY_NAME),
                                   .pointers = &api};

enum {
    MAX_SOCKETS = 4096,
    MAX_IDLE_SOCKETS = 256,
    IDLE_SECONDS = 5, // ZeroMQ would reconnect for ever to a place that has gone
    LINGER_MS = 1000, // for the last bytes of a message that is on its way
    HANDSHAKE_BYTES = 4096,
    IO_THREADS = 4, // one fills about one rank's connection
};

typedef enum { PUSH_CONNECTING, PUSH_SENDING, PUSH_SENT } push_state;

struct push {
    LIST_ENTRY(push) link;
    void *socket;
    ip_endpoint target;
    span heading, payload;
    push_state state;
    sem_t payload_released;
    double idle_since;
};

static void *context;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, push) idle;
static int idle_count;

bool push_start(failure *why) {
    if (!library_require(&library, why)) return false;
    context = allocated(api.zmq_ctx_new());
    api.zmq_ctx_set(context, ZMQ_MAX_SOCKETS, MAX_SOCKETS);
    api.zmq_ctx_set(context, ZMQ_IO_THREADS, IO_THREADS);
    return true;
}

static void set_option(void *socket, int name, int value) { api.zmq_setsockopt(socket, name, &value, sizeof value); }

static void destroy(push *self) {
    set_option(self->socket, ZMQ_LINGER, self->state == PUSH_SENT ? LINGER_MS : 0);
    api.zmq_close(self->socket);
    while (self->state == PUSH_SENDING && sem_wait(&self->payload_released) != 0) continue;
    sem_destroy(&self->payload_released);
    free(self);
}

static void close_idle_since(double time) {
    pthread_mutex_lock(&lock);
    for (push *each = LIST_FIRST(&idle), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        if (each->idle_since > time) continue;
        LIST_REMOVE(each, link);
        idle_count--;
        destroy(each);
    }
    pthread_mutex_unlock(&lock);
}

void push_close_idle(void) { close_idle_since(omp_get_wtime() - IDLE_SECONDS); }

void push_stop(void) {
    close_idle_since(omp_get_wtime());
    if (context) api.zmq_ctx_term(context);
}

static push *take_idle(ip_endpoint target) {
    pthread_mutex_lock(&lock);
    push *found = LIST_FIRST(&idle);
    while (found && !endpoint_equal(found->target, target)) found = LIST_NEXT(found, link);
    if (found) {
        LIST_REMOVE(found, link);
        idle_count--;
    }
    pthread_mutex_unlock(&lock);
    return found;
}

static push *connect_to(ip_endpoint target, failure *why) {
    char *url = JOIN_TEXTS("tcp://", text_of_endpoint(target).text);
    void *socket = api.zmq_socket(context, ZMQ_PUSH);
    if (socket) {
        set_option(socket, ZMQ_IMMEDIATE, true); // it takes no message until it is connected
        set_option(socket, ZMQ_IPV6, !IN6_IS_ADDR_V4MAPPED(&target.host));
        api.zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){HANDSHAKE_BYTES}, sizeof(int64_t));
    }
    const bool connects = (socket && api.zmq_connect(socket, url) == 0) || fail(why, "cannot push to %s: %m", url);
    free(url);
    if (!connects) {
        if (socket) api.zmq_close(socket);
        return NULL;
    }
    push *self = allocate(sizeof *self);
    self->socket = socket;
    self->target = target;
    sem_init(&self->payload_released, 0, 0);
    return self;
}

push *push_open(ip_endpoint target, span heading, span payload, failure *why) {
    push *self = take_idle(target);
    if (!self) self = connect_to(target, why);
    if (!self) return NULL;
    self->heading = heading;
    self->payload = payload;
    self->state = PUSH_CONNECTING;
    push_advance(self, 0);
    return self;
}

static void release_payload(void *bytes, void *released) {
    (void)bytes;
    sem_post(released);
}

// The payload is sent from where it lies.
static void try_to_send(push *self, double seconds) {
    api.zmq_poll(&(zmq_pollitem_t){.socket = self->socket, .events = ZMQ_POLLOUT}, 1, (long)(seconds * 1000));
    const int more = self->payload.size ? ZMQ_SNDMORE : 0;
    if (api.zmq_send(self->socket, self->heading.data, self->heading.size, ZMQ_DONTWAIT | more) < 0) return;
    self->state = more ? PUSH_SENDING : PUSH_SENT;
    if (!more) return;
    zmq_msg_t frame;
    api.zmq_msg_init_data(&frame, (void *)self->payload.data, self->payload.size, release_payload,
                          &self->payload_released);
    if (api.zmq_msg_send(&frame, self->socket, ZMQ_DONTWAIT) < 0) api.zmq_msg_close(&frame);
}

bool push_advance(push *self, double seconds) {
    const struct timespec until = time_after(seconds);
    if (self->state == PUSH_CONNECTING) try_to_send(self, seconds);
    if (self->state != PUSH_SENDING) return self->state == PUSH_SENT;
    if (sem_clockwait(&self->payload_released, CLOCK_MONOTONIC, &until) == 0) self->state = PUSH_SENT;
    // If the connection broke, the payload is released only once the socket has taken the news.
    api.zmq_poll(&(zmq_pollitem_t){.socket = self->socket, .events = ZMQ_POLLOUT}, 1, 0);
    return self->state == PUSH_SENT;
}

void push_close(push *self) {
    pthread_mutex_lock(&lock);
    const bool is_kept = self->state == PUSH_SENT && idle_count < MAX_IDLE_SOCKETS;
    if (is_kept) {
        self->idle_since = omp_get_wtime();
        LIST_INSERT_HEAD(&idle, self, link);
        idle_count++;
    }
    pthread_mutex_unlock(&lock);
    if (!is_kept) destroy(self);
}

#else
static optional_library library = {.purpose = "serving SGLang", .package = "libzmq3-dev"};

bool push_start(failure *why) { return library_require(&library, why); }
void push_close_idle(void) {}
void push_stop(void) {}

// The server does not start, so these are never reached.
#pragma GCC diagnostic ignored "-Wunused-parameter"
push *push_open(ip_endpoint target, span heading, span payload, failure *why) { abort(); }
bool push_advance(push *self, double seconds) { abort(); }
void push_close(push *self) { abort(); }
#endif
