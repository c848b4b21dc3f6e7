// glmvis serve: the options, the socket, and the server's life from its start to a signal or a fault.
#include "base/allocate.h"
#include "base/containers.h"
#include "base/threads.h"
#include "encoder/commands/commands.h"
#include "encoder/commands/serve/access.h"
#include "encoder/commands/serve/embed.h"
#include "encoder/commands/serve/http.h"
#include "encoder/commands/serve/sglang.h"
#include "encoder/core/scheduler.h"

#include <math.h>
#include <netdb.h>
#include <omp.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#define UPKEEP_SECONDS 0.25
// How long answers may still go out after a fault.
#define BROKEN_SECONDS 2.0

static server serving = {.limits = {.queued_inputs = 4096, .seconds = 180}};

static struct {
    engine_options engine;
    const char *host;
    int port, memory_mebibytes;
} chosen = {.host = "127.0.0.1", .port = 8080, .memory_mebibytes = 8192};

// It also wipes the text, which `ps` would show.
static bool parse_key(const option *self, const char *text, failure *why) {
    (void)why;
    free(*(char **)self->target);
    *(char **)self->target = copy_text(text);
    memset((char *)text, '*', strlen(text));
    return true;
}

static bool parse_network(const option *self, const char *text, failure *why) {
    ip_network **networks = self->target;
    return network_parse(arraddnptr(*networks, 1), text) ||
           fail(why, "expected an address, or a network such as 10.0.0.0/8");
}

static const option options[] = {
    TEXT_OPTION(NULL, "--host", "ADDRESS", &chosen.host,
                "where to listen (default: 127.0.0.1); any but loopback\nneeds a key or --allow"),
    INTEGER_OPTION("--port", &chosen.port, 0, UINT16_MAX, "default: 8080; 0 takes a free one"),
    CUSTOM_OPTION(NULL, "--api-key", "KEY", parse_key, &serving.access.key,
                  "what clients must send as a bearer token (default: $" KEY_VARIABLE ")"),
    CUSTOM_OPTION(NULL, "--allow", "CIDR", parse_network, &serving.access.allowed,
                  "serve only this address or network; give it again for more"),
    FLAG_OPTION(NULL, "--sglang", &serving.serves_sglang, "also stand in for SGLang's encoder"),
    INTEGER_OPTION("--max-memory", &chosen.memory_mebibytes, 1, 1 << 24,
                   "MiB for all bodies and answers (default: 8192); one body\nmay take an eighth, and one answer half"),
    INTEGER_OPTION("--max-queue", &serving.limits.queued_inputs, 1, 1 << 20,
                   "inputs that wait or are being encoded (default: 4096)"),
    NUMBER_OPTION("--timeout", &serving.limits.seconds, 1, 86400,
                  "seconds to wait for a client, or for SGLang's ranks (default: 180)"),
    QUERY_OPTIONS(&serving.defaults, &serving.default_format),
    ENGINE_OPTIONS(&chosen.engine),
    {0},
};

static const syntax command = {
    .examples = "  glmvis serve\n"
                "  curl --data-binary @photo.jpg 'localhost:8080/embed?pool=mean&format=npy' -o photo.npy\n"
                "  glmvis serve --host 0.0.0.0 --allow 10.0.0.0/24 --sglang\n",
    .operands = "",
    .description = "Answers over HTTP: POST /embed with a file's bytes, POST /v1/embeddings as OpenAI's service does,\n"
                   "and GET /health, /v1/models and /metrics. The options of `encode` set the defaults of a query.\n",
    .options = options,
};

static bool settle_key(failure *why) {
    access_policy *policy = &serving.access;
    if (!policy->key) policy->key = copy_text(getenv(KEY_VARIABLE));
    unsetenv(KEY_VARIABLE); // which ffmpeg would inherit
    if (!policy->key) return true;
    if (!*policy->key) return fail(why, "the key is empty; is a shell variable unset?");
    for (const char *letter = policy->key; *letter; letter++)
        if (*letter <= ' ' || *letter > '~') return fail(why, "a key may hold only visible ASCII, and no space");
    return !serving.serves_sglang || policy->allowed ||
           fail(why, "SGLang cannot send a key, so with one, --sglang needs --allow with SGLang's addresses");
}

static bool listen_at(int *listener, const struct addrinfo *place, failure *why) {
    const ip_endpoint wanted = endpoint_of_socket(place->ai_addr);
    if (!access_settle(&serving.access, wanted.host, why)) return false;
    *listener = socket(place->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return (*listener >= 0 && setsockopt(*listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
            bind(*listener, place->ai_addr, place->ai_addrlen) == 0 && listen(*listener, SOMAXCONN) == 0) ||
           fail(why, "cannot listen on %s: %m", text_of_endpoint(wanted).text);
}

static bool open_listener(int *listener, failure *why) {
    char port[8];
    snprintf(port, sizeof port, "%d", chosen.port);
    struct addrinfo *places;
    const int error = getaddrinfo(chosen.host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &places);
    if (error) return fail(why, "--host %s: %s", chosen.host, gai_strerror(error));
    const bool listens = listen_at(listener, places, why);
    freeaddrinfo(places);
    return listens;
}

static bool start_encoder(failure *why) {
    request_options completed = serving.defaults.request;
    if (!settings_check(&serving.defaults, serving.default_format, why) || !request_options_complete(&completed, why))
        return false;
    engine *started = engine_start(&chosen.engine, why);
    serving.encoder = started ? scheduler_start(started, omp_get_max_threads(), why) : NULL;
    return serving.encoder && scheduler_accepts(serving.encoder, &completed, why) &&
           scheduler_describe(serving.encoder, why) && settings_identify(&serving.defaults, started, why);
}

static void set_limits(void) {
    server_limits *limits = &serving.limits;
    limits->memory_bytes = (size_t)chosen.memory_mebibytes << 20;
    limits->body_bytes = limits->memory_bytes / 8;
    limits->answer_bytes = limits->memory_bytes / 2;
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max; // the usual 1024 are too few
    setrlimit(RLIMIT_NOFILE, &descriptors);
}

static void catch_signal(int number) {
    (void)number;
    atomic_compare_exchange_strong(&serving.state, &(server_state){SERVER_READY}, SERVER_STOPPING);
    sem_post(&serving.should_stop);
}

// The same signal again ends the process at once.
static void catch_signals(void) {
    const struct sigaction once = {.sa_handler = catch_signal, .sa_flags = SA_RESTART | SA_RESETHAND};
    sigaction(SIGTERM, &once, NULL);
    sigaction(SIGINT, &once, NULL);
    signal(SIGPIPE, SIG_IGN);
}

static void keep_up(double seconds) {
    const struct timespec until = time_after(seconds);
    sem_clockwait(&serving.should_stop, CLOCK_MONOTONIC, &until);
    http_drop_overdue();
    sglang_drop_overdue();
}

// While it stops it still listens, to tell new clients so, and for the ranks that accepted work waits for.
static int serve_until_stopped(void) {
    while (serving.state == SERVER_READY) keep_up(UPKEEP_SECONDS);
    if (serving.state == SERVER_STOPPING && serving.accepted_requests)
        say("stopping once the accepted requests are answered; the same signal again stops at once");
    while (serving.state == SERVER_STOPPING && serving.accepted_requests) keep_up(WATCH_SECONDS);
    for (const double end = omp_get_wtime() + BROKEN_SECONDS; serving.accepted_requests && omp_get_wtime() < end;)
        keep_up(WATCH_SECONDS);
    if (serving.state == SERVER_BROKEN) _exit(EXIT_CANNOT_RUN); // a faulty device may hang whatever would close it
    http_stop();
    sglang_stop();
    glmvis_close(serving.encoder);
    return 0;
}

int command_serve(int argc, char **argv) {
    chosen.engine = command_engine_options();
    serving.defaults.request = DEFAULT_REQUEST_OPTIONS;
    serving.default_format = &safetensors_format;
    options_parse(&command, argc, argv);
    set_limits();
    sem_init(&serving.should_stop, 0, 0);
    sem_init(&serving.clip_places, 0, MAX_OPEN_CLIPS_AND_PDFS);

    failure why;
    int listener = -1;
    if (!settle_key(&why) || !open_listener(&listener, &why) || !http_load(&why) ||
        (serving.serves_sglang && !sglang_start(&why)) || !start_encoder(&why))
        return cannot_run(&why);
    struct sockaddr_storage bound = {0};
    getsockname(listener, (struct sockaddr *)&bound, &(socklen_t){sizeof bound});
    catch_signals();
    if (!http_start(&serving, listener, &why)) return cannot_run(&why);
    say("serving on http://%s", text_of_endpoint(endpoint_of_socket((struct sockaddr *)&bound)).text);
    return serve_until_stopped();
}
