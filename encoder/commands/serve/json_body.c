#include "encoder/commands/serve/json_body.h"

#include "base/containers.h"

#include <sys/param.h>

// A parsed value takes 40 times the room of the shortest text for one, so their number is limited too.
enum { MAX_JSON_VALUES = 16 * MAX_REQUEST_INPUTS };

// At least their number.
static size_t count_values(const char *text) {
    size_t count = 1;
    for (; count <= MAX_JSON_VALUES && (text = strpbrk(text, ",[{")); text++) count++;
    return count;
}

bool answer_json(exchange *asked, bool (*answer)(exchange *asked, cJSON *body)) {
    const char *text = asked->body ? asked->body : "";
    const size_t values = count_values(text);
    if (values > MAX_JSON_VALUES)
        return refuse(asked, HTTP_TOO_LARGE, "the body has more than %d JSON values", MAX_JSON_VALUES);
    if (!exchange_hold(asked, asked->body_bytes + values * sizeof(cJSON))) return false;
    // cJSON would end the text, or a string, at a NUL.
    const bool has_nul = strlen(text) != asked->body_bytes || strstr(text, "\\u0000");
    cJSON *body = has_nul ? NULL : cJSON_ParseWithOpts(text, NULL, true);
    const bool answered =
        cJSON_IsObject(body) ? answer(asked, body) : refuse(asked, HTTP_BAD_REQUEST, "the body must be a JSON object");
    cJSON_Delete(body);
    return answered;
}

cJSON *json_member(const cJSON *object, const char *key) {
    cJSON *member = cJSON_GetObjectItemCaseSensitive(object, key);
    return cJSON_IsNull(member) ? NULL : member;
}

char *json_text(const cJSON *object, const char *key) { return cJSON_GetStringValue(json_member(object, key)); }

bool json_integer(exchange *asked, int *out, const cJSON *object, const char *key, int least, int most) {
    const double number = cJSON_GetNumberValue(json_member(object, key));
    if (!(number >= least && number <= most && number == (int)number))
        return refuse(asked, HTTP_BAD_REQUEST, "%s must be a whole number from %d to %d", key, least, most);
    *out = (int)number;
    return true;
}

bool json_files(exchange *asked, span **files, const cJSON *object, const char *key, file_reader *read_file) {
    cJSON *item = json_member(object, key);
    const bool is_list = cJSON_IsArray(item);
    const int count = is_list ? cJSON_GetArraySize(item) : item != NULL;
    const int limit = MIN(MAX_REQUEST_INPUTS, asked->server->limits.queued_inputs);
    if (count == 0) return refuse(asked, HTTP_BAD_REQUEST, "%s is missing or empty", key);
    if (count > limit)
        return refuse(asked, HTTP_TOO_LARGE, "%s has %d items, and this server's limit is %d", key, count, limit);
    if (is_list) item = item->child;
    for (int i = 0; i < count; i++) {
        if (!read_file(arraddnptr(*files, 1), item, &asked->why))
            return refuse(asked, HTTP_BAD_REQUEST, "%s[%d]: %s", key, i, asked->why.text);
        item = item->next;
    }
    return true;
}
