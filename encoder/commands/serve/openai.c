// POST /v1/embeddings and GET /v1/models, in the forms of OpenAI's service.
#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/commands/serve/base64.h"
#include "encoder/commands/serve/encoding.h"
#include "encoder/commands/serve/json_body.h"
#include "encoder/commands/serve/routes.h"
#include "encoder/formats/result_description.h"

#define MODEL_ID "glm-5.3-flash-vision"

bool answer_models(exchange *asked) {
    const glmvis_info *info = glmvis_describe(asked->server->encoder);
    cJSON *list = cJSON_CreateObject(), *entry = cJSON_CreateObject();
    cJSON_AddStringToObject(list, "object", "list");
    cJSON_AddItemToArray(cJSON_AddArrayToObject(list, "data"), entry);
    cJSON_AddStringToObject(entry, "id", MODEL_ID);
    cJSON_AddStringToObject(entry, "object", "model");
    json_add_count(entry, "created", 0);
    cJSON_AddStringToObject(entry, "owned_by", "glmvis");
    cJSON_AddStringToObject(entry, "weights", info->fingerprint);
    cJSON_AddBoolToObject(entry, "stand_in", info->stand_in);
    cJSON_AddStringToObject(entry, "backend", info->backend);
    cJSON_AddStringToObject(entry, "precision", info->precision);
    cJSON_AddStringToObject(entry, "version", glmvis_version());
    answer_text(asked, json_line(list));
    return true;
}

static bool read_input(span *out, cJSON *item, failure *why) {
    char *text = cJSON_GetStringValue(item);
    if (text && is_data_url(text)) return data_url_decode(out, text, why);
    return fail(why, "this model embeds images, not text, and the server opens no path or URL; send the image as a "
                     "data URL, like data:image/jpeg;base64,...");
}

static bool write_answer(exchange *asked, const encode_settings *settings, bool as_base64) {
    size_t tokens = 0;
    answer_text(asked, copy_text("{\"object\":\"list\",\"model\":\"" MODEL_ID "\",\"data\":["));
    for (long i = 0; i < arrlen(asked->results); i++) {
        const glmvis_result *result = asked->results[i];
        description what;
        describe_result(&what, NULL, result, settings);
        tokens += described_tokens(&what);
        description_free(&what);
        answer_text(asked, format_text("%s{\"object\":\"embedding\",\"index\":%ld,\"embedding\":", i ? "}," : "", i));
        if (as_base64) {
            char *digits = base64_encode(result->values, result->columns * sizeof(float));
            answer_text(asked, JOIN_TEXTS("\"", digits, "\""));
            free(digits);
            if (!exchange_hold(asked, arrlast(asked->pieces).iov_len)) return false;
        } else {
            answer_output answer;
            answer_output_open(&answer, asked, &json_format, &what, settings);
            if (!output_rows(&answer.out, result->values, 1, &asked->why)) return false;
        }
    }
    answer_text(asked, format_text("}],\"usage\":{\"prompt_tokens\":%zu,\"total_tokens\":%zu}}\n", tokens, tokens));
    return true;
}

static bool answer_parsed(exchange *asked, cJSON *body) {
    const char *form = json_member(body, "encoding_format") ? json_text(body, "encoding_format") : "float";
    const bool as_base64 = form && !strcmp(form, "base64");
    if (!as_base64 && (!form || strcmp(form, "float") != 0))
        return refuse(asked, HTTP_BAD_REQUEST, "encoding_format must be float or base64");
    const cJSON *dimensions = json_member(body, "dimensions");
    if (dimensions && cJSON_GetNumberValue(dimensions) != OUT_WIDTH)
        return refuse(asked, HTTP_BAD_REQUEST, "dimensions must be %d: this model's embeddings cannot be cut",
                      OUT_WIDTH);

    encode_settings settings =
        settings_of_form(asked->server, (output_form){.type = TYPE_F32, .pool = true, .normalize = true});
    span *files = NULL;
    const bool answered = json_files(asked, &files, body, "input", read_input) &&
                          encode_inputs(asked, &(encoding){files, (int)arrlen(files), "input", &settings, &json_format,
                                                           .is_one_row_each = true}) &&
                          write_answer(asked, &settings, as_base64);
    arrfree(files);
    return answered;
}

bool answer_embeddings(exchange *asked) { return answer_json(asked, answer_parsed); }
