// An embedding in JSON: an object with the member "embedding", or nested arrays alone, on one line or on many.
// cJSON reads all but the numbers, of which it would make millions of nodes, and round each twice.
#include "encoder/formats/array.h"

#include "base/allocate.h"

#include <ctype.h>
#include <math.h>

typedef struct {
    span rest;
    stored_array *out;
    size_t count, capacity;
} parser;

static int peek(parser *self) {
    while (self->rest.size && isspace(*self->rest.data)) self->rest = span_from(self->rest, 1);
    return self->rest.size ? *self->rest.data : EOF;
}

static bool take(parser *self, char wanted) {
    if (peek(self) != wanted) return false;
    self->rest = span_from(self->rest, 1);
    return true;
}

static bool malformed(parser *self, failure *why) {
    if (peek(self) == EOF) return fail(why, "the JSON is cut short");
    const span next = span_part(self->rest, 0, 20);
    if (memchr(next.data, 0, next.size)) return fail(why, "this is not JSON in UTF-8; save it as UTF-8");
    return fail(why, "the JSON is not valid at '%.*s'", (int)next.size, next.data);
}

// Python writes NaN and Infinity, and jq writes null; all are kept, to be reported with their place.
static bool read_number(parser *self, failure *why) {
    char text[64] = {0}, *end;
    size_t length = 0;
    for (; length < self->rest.size && length < sizeof text - 1; length++) {
        const uint8_t next = self->rest.data[length];
        if (next == ',' || next == ']' || next <= ' ') break;
        text[length] = (char)next;
    }
    const bool is_null = strcmp(text, "null") == 0;
    const float value = is_null ? NAN : strtof(text, &end);
    if (length == self->rest.size) return fail(why, "the JSON is cut short");
    if (length == 0 || (!is_null && *end)) return malformed(self, why);
    self->rest = span_from(self->rest, length);

    if (self->count == self->capacity) {
        self->capacity = 2 * self->capacity + ARRAY_CHUNK;
        float *larger = realloc(self->out->parsed, self->capacity * sizeof *larger);
        if (!larger) return fail(why, "there is too little memory for its numbers; store them as npy");
        self->out->parsed = larger;
    }
    self->out->parsed[self->count++] = value;
    return true;
}

// The first number fixes the rank, and the first array at each depth fixes that side.
static bool read_nested(parser *self, int depth, failure *why) {
    tensor_shape *shape = &self->out->shape;
    const char *ragged = "the embedding's rows are not all of one length";
    if (!take(self, '[')) {
        if (self->count == 0) shape->rank = depth;
        return read_number(self, why) && (depth == shape->rank || fail(why, "%s", ragged));
    }
    if (depth == MAX_RANK) return fail(why, "the embedding has more than %d dimensions", MAX_RANK);
    if (peek(self) == ']') return fail(why, "it holds no values");
    int64_t length = 0;
    do {
        if (!read_nested(self, depth + 1, why)) return false;
        length++;
    } while (take(self, ','));
    if (!take(self, ']')) return malformed(self, why);
    if (shape->sides[depth] == 0) shape->sides[depth] = length;
    return shape->sides[depth] == length || fail(why, "%s", ragged);
}

static cJSON *read_value(parser *self) {
    const char *start = (const char *)self->rest.data, *end;
    cJSON *value = cJSON_ParseWithLengthOpts(start, self->rest.size, &end, false);
    if (value) self->rest = span_from(self->rest, end - start);
    return value;
}

static bool read_member(parser *self, const char *key, failure *why) {
    if (!key || !take(self, ':')) return malformed(self, why);
    if (strcmp(key, "embedding") == 0)
        return self->count == 0 ? read_nested(self, 0, why) : fail(why, "an object has two embeddings");
    return cJSON_AddItemToObject(self->out->record, key, read_value(self)) || malformed(self, why);
}

static bool read_object(parser *self, failure *why) {
    do {
        cJSON *key = read_value(self);
        const bool read = read_member(self, cJSON_GetStringValue(key), why);
        cJSON_Delete(key);
        if (!read) return false;
    } while (take(self, ','));
    if (!take(self, '}')) return malformed(self, why);
    const char *error = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(self->out->record, "error"));
    if (error) return fail(why, "it records a failure: %s", error);
    return self->count > 0 || fail(why, "an object has no member \"embedding\"");
}

bool json_read(stored_array *out, span *rest, failure *why) {
    parser self = {.rest = span_from(*rest, SPAN_HAS(*rest, 0, "\xef\xbb\xbf") ? 3 : 0), .out = out};
    const bool read = take(&self, '{') ? read_object(&self, why) : read_nested(&self, 0, why);
    peek(&self);
    *rest = span_from(self.rest, read ? 0 : self.rest.size);
    out->type = TYPE_F32;
    out->values = (const uint8_t *)out->parsed;
    return read;
}
