#include "encoder/commands/serve/metrics.h"

#include "base/allocate.h"
#include "base/containers.h"

#include <math.h>
#include <omp.h>
#include <pthread.h>

static const double BUCKET_SECONDS[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25,
                                        0.5,   1,      2.5,   5,    10,    30,   60,  INFINITY};
enum { BUCKETS = sizeof BUCKET_SECONDS / sizeof *BUCKET_SECONDS, STATUSES = 600 };

typedef struct {
    const char *path; // the route's, so that a client's text never becomes a label
    size_t by_status[STATUSES], at_most[BUCKETS];
    double seconds;
} route_counts;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static route_counts *counts; // an stb_ds array

static route_counts *counts_of(const char *path) {
    for (long i = 0; i < arrlen(counts); i++)
        if (!strcmp(counts[i].path, path)) return &counts[i];
    arrput(counts, (route_counts){.path = path});
    return &arrlast(counts);
}

void metrics_count(const exchange *ended) {
    const double seconds = omp_get_wtime() - ended->start_time;
    pthread_mutex_lock(&lock);
    route_counts *own = counts_of(ended->route ? ended->route->path : "other");
    own->by_status[ended->status]++;
    if (ended->status == HTTP_OK) {
        own->seconds += seconds;
        for (int i = 0; i < BUCKETS; i++) own->at_most[i] += seconds <= BUCKET_SECONDS[i];
    }
    pthread_mutex_unlock(&lock);
}

static void print_heading(FILE *out, const char *name, const char *type, const char *help) {
    fprintf(out, "# HELP glmvis_%s %s\n# TYPE glmvis_%s %s\n", name, help, name, type);
}

static void print_single(FILE *out, const char *name, const char *type, size_t value, const char *help) {
    print_heading(out, name, type, help);
    fprintf(out, "glmvis_%s %zu\n", name, value);
}

static void print_statuses(FILE *out, const route_counts *own) {
    for (int status = 0; status < STATUSES; status++)
        if (own->by_status[status])
            fprintf(out, "glmvis_requests_total{route=\"%s\",code=\"%d\"} %zu\n", own->path, status,
                    own->by_status[status]);
}

static void print_durations(FILE *out, const route_counts *own) {
    static const char name[] = "glmvis_request_duration_seconds";
    for (int i = 0; i < BUCKETS; i++) {
        char bound[16] = "+Inf";
        if (isfinite(BUCKET_SECONDS[i])) snprintf(bound, sizeof bound, "%g", BUCKET_SECONDS[i]);
        fprintf(out, "%s_bucket{route=\"%s\",le=\"%s\"} %zu\n", name, own->path, bound, own->at_most[i]);
    }
    fprintf(out, "%s_sum{route=\"%s\"} %.6f\n", name, own->path, own->seconds);
    fprintf(out, "%s_count{route=\"%s\"} %zu\n", name, own->path, own->at_most[BUCKETS - 1]);
}

bool answer_metrics(exchange *asked) {
    server *owner = asked->server;
    char *text;
    size_t size;
    FILE *out = allocated(open_memstream(&text, &size));
    pthread_mutex_lock(&lock);
    print_heading(out, "requests_total", "counter", "Requests that have ended; code 499 if the client left.");
    for (long i = 0; i < arrlen(counts); i++) print_statuses(out, &counts[i]);
    print_heading(out, "request_duration_seconds", "histogram", "From a good request's headers to its last byte out.");
    for (long i = 0; i < arrlen(counts); i++) print_durations(out, &counts[i]);
    pthread_mutex_unlock(&lock);
    print_single(out, "inputs_total", "counter", owner->encoded_inputs, "Images, documents and clips encoded.");
    print_single(out, "tokens_total", "counter", owner->encoded_tokens, "Their tokens.");
    print_single(out, "queue_depth", "gauge", owner->queued_inputs, "Inputs that wait or are being encoded.");
    print_single(out, "held_bytes", "gauge", owner->held_bytes, "Memory in bodies and in answers not yet sent.");
    print_single(out, "connections", "gauge", owner->connections, "Open connections.");
    fclose(out);
    asked->content_type = "text/plain; version=0.0.4; charset=utf-8";
    answer_text(asked, text);
    return true;
}
