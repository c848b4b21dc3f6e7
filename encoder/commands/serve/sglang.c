#include "encoder/commands/serve/sglang.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/commands/serve/access.h"
#include "encoder/commands/serve/base64.h"
#include "encoder/commands/serve/encoding.h"
#include "encoder/commands/serve/json_body.h"
#include "encoder/commands/serve/push.h"
#include "encoder/commands/serve/sglang_pickle.h"
#include "encoder/commands/serve/sglang_ranks.h"
#include "encoder/media/signature.h"
#include "weights/digest.h"

#include <omp.h>
#include <strings.h>

enum { MAX_ID_BYTES = 1024 };

// The HTTP answer tells of a failure too, so a rank is not waited for long.
#define FAILURE_PUSH_SECONDS 1.0

bool sglang_start(failure *why) { return push_start(why); }

void sglang_drop_overdue(void) {
    ranks_drop_overdue();
    push_close_idle();
}

void sglang_stop(void) { push_stop(); }

static bool read_id(exchange *asked, const char **id, const cJSON *body) {
    *id = json_text(body, "req_id");
    return (*id && **id && strlen(*id) <= MAX_ID_BYTES) ||
           refuse(asked, HTTP_BAD_REQUEST, "req_id must be a string of 1 to %d bytes", MAX_ID_BYTES);
}

static void push_failure(const ip_endpoint *ranks, long count, span pickle) {
    const double deadline = omp_get_wtime() + FAILURE_PUSH_SECONDS;
    for (long i = 0; i < count; i++) {
        push *message = push_open(ranks[i], pickle, (span){0}, &(failure){0});
        if (!message) continue;
        while (!push_advance(message, WATCH_SECONDS) && omp_get_wtime() < deadline) continue;
        push_close(message);
    }
}

// /scheduler_receive_url

static bool register_rank(exchange *asked, cJSON *body) {
    const char *id, *url = json_text(body, "receive_url");
    int rank_count;
    ip_endpoint rank;
    if (!read_id(asked, &id, body) || !json_integer(asked, &rank_count, body, "receive_count", 1, MAX_RANKS))
        return false;
    if (!url || !endpoint_parse(&rank, url))
        return refuse(asked, HTTP_BAD_REQUEST, "receive_url must be an IP address and a port, such as 10.0.0.1:5000");
    span failed_pickle = {0};
    if (!access_check_push(asked, rank.host) || !ranks_register(asked, id, rank, rank_count, &failed_pickle))
        return false;
    if (failed_pickle.size) push_failure(&rank, 1, failed_pickle);
    free((void *)failed_pickle.data);
    answer_text(asked, copy_text("null\n"));
    return true;
}

bool answer_sglang_rank(exchange *asked) { return answer_json(asked, register_rank); }

// /encode

// SGLang caches rows under the hash that its own client states, and relies on the encoder to check it.
static bool check_hash(span file, const char *stated, failure *why) {
    static const char prefix[] = "sha256:";
    digest found;
    if (!digest_sha256(&found, file.data, file.size, why)) return false;
    return (!strncmp(stated, prefix, strlen(prefix)) && !strcasecmp(stated + strlen(prefix), found.hex)) ||
           fail(why, "its content_hash is not the image's, which is %s%s", prefix, found.hex);
}

static bool read_item(span *out, cJSON *item, failure *why) {
    char *text = cJSON_IsObject(item) ? json_text(item, "url") : cJSON_GetStringValue(item);
    const char *hash = json_text(item, "content_hash");
    if (text && is_data_url(text)) {
        if (!data_url_decode(out, text, why)) return false;
    } else if (!text || !base64_decode(out, text, why) || signature_of(*out) == SIGNATURE_UNKNOWN) {
        return fail(why, "this encoder opens no path or URL; send the image in base64, as in a data URL");
    }
    return !hash || check_hash(*out, hash, why);
}

static bool encode_items(exchange *asked, const cJSON *body) {
    const char *modality = json_text(body, "modality");
    if (!modality || strcasecmp(modality, "image") != 0)
        return refuse(asked, HTTP_BAD_REQUEST, "modality must be IMAGE: this encoder gives SGLang no video or audio");
    encode_settings settings = settings_of_form(asked->server, (output_form){.type = TYPE_BF16});
    settings.request.media.only_images = true;
    span *files = NULL;
    const bool encoded = json_files(asked, &files, body, "mm_items", read_item) &&
                         encode_inputs(asked, &(encoding){files, (int)arrlen(files), "mm_items", &settings, &raw_format,
                                                          .is_one_row_each = false});
    arrfree(files);
    return encoded;
}

static span rows_of(const glmvis_result *result) {
    return (span){result->values, values_bytes(TYPE_BF16, result->rows * result->columns)};
}

// They go as one frame, so those of several images are copied together, and their first copies freed.
static bool join_rows(exchange *asked, span *rows) {
    *rows = rows_of(asked->results[0]);
    if (arrlen(asked->results) == 1) return true;
    size_t size = 0;
    for (long i = 0; i < arrlen(asked->results); i++) size += rows_of(asked->results[i]).size;
    uint8_t *joined = malloc(size);
    if (!joined) return refuse(asked, HTTP_UNAVAILABLE, "out of memory");
    arrput(asked->copies, joined);
    *rows = (span){joined, size};
    for (long i = 0; i < arrlen(asked->results); i++) {
        const span own = rows_of(asked->results[i]);
        joined = mempcpy(joined, own.data, own.size);
        glmvis_result_free(asked->results[i]);
    }
    arrfree(asked->results);
    return true;
}

// Ranks are served as they come, and side by side.
static bool deliver(exchange *asked, meeting *place, span pickle, span rows) {
    const double seconds = asked->server->limits.seconds, deadline = omp_get_wtime() + seconds;
    push *pushes[MAX_RANKS];
    ip_endpoint ranks[MAX_RANKS + 1];
    int opened = 0, sent = 0;
    for (rank_step step = RANK_AWAITED; asked->status == HTTP_OK && (step != RANKS_SERVED || sent < opened);) {
        step = ranks_next(place, &ranks[opened], sent < opened ? 0 : WATCH_SECONDS);
        if (step == RANK_FOUND) {
            pushes[opened] = push_open(ranks[opened], pickle, rows, &asked->why);
            if (pushes[opened])
                opened++;
            else
                refuse_as(asked, HTTP_UNAVAILABLE);
        } else if (sent < opened && push_advance(pushes[sent], WATCH_SECONDS)) {
            sent++;
        } else if ((step == RANK_AWAITED || sent < opened) && exchange_check_client(asked) &&
                   omp_get_wtime() > deadline) {
            (void)refuse(asked, HTTP_GATEWAY_TIMEOUT, "after %g s, the rows still wait for %s", seconds,
                         sent < opened ? text_of_endpoint(ranks[sent]).text : "a rank to register");
        }
        for (int i = sent + 1; i < opened; i++) push_advance(pushes[i], 0);
    }
    for (int i = 0; i < opened; i++) push_close(pushes[i]);
    return asked->status == HTTP_OK;
}

// With SGLang's zmq_to_tokenizer, the request itself names the one place that wants the rows.
static bool register_tokenizer(exchange *asked, const char *id, const cJSON *body) {
    if (!json_member(body, "embedding_port")) return true;
    const char *host = json_text(body, "prefill_host");
    ip_endpoint target;
    if (!host || !address_parse(&target.host, host, strlen(host)))
        return refuse(asked, HTTP_BAD_REQUEST, "prefill_host must be an IP address");
    return json_integer(asked, &target.port, body, "embedding_port", 1, UINT16_MAX) &&
           access_check_push(asked, target.host) && ranks_register(asked, id, target, 1, &(span){0});
}

static bool encode_part(exchange *asked, cJSON *body) {
    sglang_part part;
    if (!read_id(asked, &part.id, body) || !json_integer(asked, &part.count, body, "num_parts", 1, INT32_MAX) ||
        !json_integer(asked, &part.index, body, "part_idx", 0, part.count - 1))
        return false;
    meeting *place = ranks_join(asked, part.id);
    if (!place) return false;

    if (register_tokenizer(asked, part.id, body) && encode_items(asked, body)) {
        const span pickle = sglang_pickle(&part, asked);
        span rows;
        if (join_rows(asked, &rows) && deliver(asked, place, pickle, rows)) answer_text(asked, copy_text("null\n"));
        free((void *)pickle.data);
    }
    const span failed_pickle = asked->status == HTTP_OK ? (span){0} : sglang_pickle(&part, asked);
    ip_endpoint *untold = ranks_leave(place, failed_pickle, asked->server->limits.seconds);
    push_failure(untold, arrlen(untold), failed_pickle);
    arrfree(untold);
    free((void *)failed_pickle.data);
    return asked->status == HTTP_OK;
}

bool answer_sglang_encode(exchange *asked) { return answer_json(asked, encode_part); }
