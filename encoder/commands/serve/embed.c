// POST /embed: a file's bytes in, and what `glmvis encode -` would write out.
#include "encoder/commands/serve/embed.h"

#include "base/containers.h"
#include "encoder/commands/serve/encoding.h"
#include "encoder/commands/serve/routes.h"
#include "encoder/formats/result_description.h"

// A query can also undo the server's default.
static bool parse_pool_or_none(const option *self, const char *text, failure *why) {
    int choice;
    if (!parse_choice(&(option){.value = self->value, .target = &choice}, text, why)) return false;
    *(bool *)self->target = choice;
    return true;
}

static bool read_query(exchange *asked, encode_settings *settings, const format **kind) {
    const option table[] = {
        CUSTOM_OPTION(NULL, "--pool", "none|mean", parse_pool_or_none, &settings->request.form.pool, NULL),
        QUERY_OPTIONS(settings, kind),
        {0},
    };
    for (long i = 0; i < arrlen(asked->query); i += 2)
        if (!option_set(table, asked->query[i], asked->query[i + 1], &asked->why)) return false;
    if (settings->request.stop.kind == STAGE_PATCHES) settings->fingerprint = NULL; // it uses no weights
    return settings_check(settings, *kind, &asked->why);
}

static void state_sizes(exchange *asked, const description *what, const encode_settings *settings) {
    if (!what->pages)
        snprintf(asked->grid, sizeof asked->grid, "%d,%d,%d", what->grid[0], what->grid[1], what->grid[2]);
    size_t shape[3];
    const int dimensions = stored_shape(shape, what, settings);
    char *end = asked->shape;
    for (int i = 0; i < dimensions; i++) end += sprintf(end, "%s%zu", i ? "," : "", shape[i]);
}

static bool write_answer(exchange *asked, const encode_settings *settings, const format *kind) {
    description what;
    describe_result(&what, "-", asked->results[0], settings);
    answer_output answer;
    answer_output_open(&answer, asked, kind, &what, settings);
    bool written = output_begin(&answer.out, &asked->why);
    for (long i = 0; written && i < arrlen(asked->results); i++) {
        answer.lent = asked->results[i];
        written = output_rows(&answer.out, answer.lent->values, answer.lent->rows, &asked->why);
    }
    describe_last_part(&what, arrlast(asked->results));
    written = written && output_end(&answer.out, NULL, &asked->why);
    if (written) state_sizes(asked, &what, settings);
    if (!kind->is_text) asked->content_type = "application/octet-stream";
    description_free(&what);
    return written;
}

bool answer_embed(exchange *asked) {
    encode_settings settings = asked->server->defaults;
    const format *kind = asked->server->default_format;
    if (!read_query(asked, &settings, &kind)) return refuse_as(asked, HTTP_BAD_REQUEST);
    const span file = {(const uint8_t *)asked->body, asked->body_bytes};
    if (!file.size || SPAN_HAS(file, 0, "--") || SPAN_HAS(file, 0, "{"))
        return refuse(asked, HTTP_BAD_REQUEST,
                      "the body must be the file's own bytes, not a form or JSON; with curl, "
                      "use --data-binary @FILE");
    return encode_inputs(asked, &(encoding){.files = &file, .count = 1, .settings = &settings, .kind = kind}) &&
           write_answer(asked, &settings, kind);
}
