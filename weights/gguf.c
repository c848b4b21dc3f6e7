// The header of a GGUF file: counts, typed keys, then each tensor's name, shape, type and offset.
#include "weights/container.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { U8, I8, U16, I16, U32, I32, FLOAT32, BOOLEAN, STRING, ARRAY, U64, I64, FLOAT64, VALUE_KINDS };
enum { GGML_F32 = 0, GGML_F16 = 1, GGML_Q8_0 = 8, GGML_BF16 = 30 };
enum { DEFAULT_ALIGNMENT = 32, MAX_KEYS = 1 << 16, MAX_STORED_TENSORS = 1 << 18 };
// A longer array, such as a language model's vocabulary, is passed over and reads as empty.
enum { MAX_KEPT_ITEMS = 16, MAX_NESTING = 2 };

static const uint8_t scalar_bytes[VALUE_KINDS] = {1, 1, 2, 2, 4, 4, 4, 1, [U64] = 8, 8, 8};

static const char *const type_names[] = {
    "F32",   "F16",    "Q4_0", "Q4_1", [6] = "Q5_0", "Q5_1",   "Q8_0",    "Q8_1",  "Q2_K",   "Q3_K",
    "Q4_K",  "Q5_K",   "Q6_K", "Q8_K", "IQ2_XXS",    "IQ2_XS", "IQ3_XXS", "IQ1_S", "IQ4_NL", "IQ3_S",
    "IQ2_S", "IQ4_XS", "I8",   "I16",  "I32",        "I64",    "F64",     "IQ1_M", "BF16",   [39] = "MXFP4",
};

// After the first problem every read gives zeros, so callers check once.
typedef struct {
    const uint8_t *at, *end;
    const char *problem;
} cursor;

static void stop(cursor *in, const char *problem) {
    if (!in->problem) in->problem = problem;
}

static const uint8_t *take(cursor *in, uint64_t count, size_t item_bytes) {
    if (count > (size_t)(in->end - in->at) / item_bytes) stop(in, "the file is cut short within its header");
    if (in->problem) return NULL;
    in->at += count * item_bytes;
    return in->at - count * item_bytes;
}

static uint64_t read_unsigned(cursor *in, size_t bytes) {
    uint64_t value = 0;
    const uint8_t *start = take(in, 1, bytes);
    if (start) memcpy(&value, start, bytes);
    return value;
}

// Keeps as much as fits.
static void read_string(char *out, size_t capacity, cursor *in) {
    const uint64_t length = read_unsigned(in, 8);
    const uint8_t *start = take(in, length, 1);
    const size_t kept = !start ? 0 : length < capacity ? length : capacity - 1;
    if (kept) memcpy(out, start, kept);
    out[kept] = '\0';
}

static double read_number(cursor *in, uint32_t kind) {
    const union {
        uint64_t whole;
        float narrow;
        double wide;
    } bits = {read_unsigned(in, scalar_bytes[kind])};
    switch (kind) {
    case I8: return (int8_t)bits.whole;
    case I16: return (int16_t)bits.whole;
    case I32: return (int32_t)bits.whole;
    case I64: return (double)(int64_t)bits.whole;
    case FLOAT32: return bits.narrow;
    case FLOAT64: return bits.wide;
    default: return (double)bits.whole;
    }
}

static uint32_t read_kind(cursor *in) {
    const uint32_t kind = read_unsigned(in, 4);
    if (kind < VALUE_KINDS) return kind;
    stop(in, "the header is damaged: a value is of no known type");
    return U8;
}

static cJSON *read_value(cursor *in, uint32_t kind, int nesting) {
    if (kind == BOOLEAN) return cJSON_CreateBool(read_unsigned(in, 1) != 0);
    if (scalar_bytes[kind]) return cJSON_CreateNumber(read_number(in, kind));
    if (kind == STRING) {
        char text[256];
        read_string(text, sizeof text, in);
        return cJSON_CreateString(text);
    }
    if (nesting == MAX_NESTING) stop(in, "the header is damaged: its arrays nest too deeply");
    const uint32_t item_kind = read_kind(in);
    const uint64_t count = read_unsigned(in, 8);
    cJSON *array = cJSON_CreateArray();
    if (count > MAX_KEPT_ITEMS && scalar_bytes[item_kind]) {
        take(in, count, scalar_bytes[item_kind]);
        return array;
    }
    for (uint64_t i = 0; i < count && !in->problem; i++) {
        cJSON *item = read_value(in, item_kind, nesting + 1);
        if (count > MAX_KEPT_ITEMS || !cJSON_AddItemToArray(array, item)) cJSON_Delete(item);
    }
    return array;
}

static void read_key(cJSON *metadata, cursor *in) {
    char key[256];
    read_string(key, sizeof key, in);
    cJSON *value = read_value(in, read_kind(in), 0);
    if (cJSON_AddItemToObject(metadata, key, value)) return;
    cJSON_Delete(value);
    stop(in, "out of memory");
}

static void read_type(stored_tensor *stored, cursor *in) {
    const uint32_t code = read_unsigned(in, 4);
    if (code < sizeof type_names / sizeof *type_names && type_names[code])
        snprintf(stored->type_name, sizeof stored->type_name, "%s", type_names[code]);
    else
        snprintf(stored->type_name, sizeof stored->type_name, "%u", code);
    stored->readable = true;
    switch (code) {
    case GGML_F32: stored->type = TYPE_F32; break;
    case GGML_F16: stored->type = TYPE_F16; break;
    case GGML_BF16: stored->type = TYPE_BF16; break;
    case GGML_Q8_0: stored->type = TYPE_Q8_0; break;
    default: stored->readable = false;
    }
}

static void read_tensor(stored_tensor *stored, cursor *in) {
    read_string(stored->name, sizeof stored->name, in);
    const uint32_t rank = read_unsigned(in, 4);
    if (rank > MAX_RANK) stop(in, "the header is damaged: a tensor has too many dimensions");
    stored->shape.rank = in->problem ? 0 : (int)rank;
    for (int i = stored->shape.rank; i-- > 0;) stored->shape.sides[i] = (int64_t)read_unsigned(in, 8); // fastest first
    read_type(stored, in);
    stored->offset = read_unsigned(in, 8);
    if (stored->readable && !stored_bytes_needed(&stored->bytes, stored))
        stop(in, "the header is damaged: a tensor has an impossible shape");
}

// The tensors' data starts at the next multiple of the alignment.
static void skip_padding(cursor *in, const uint8_t *file, const cJSON *metadata) {
    const cJSON *stated = cJSON_GetObjectItemCaseSensitive(metadata, "general.alignment");
    const double alignment = stated ? cJSON_GetNumberValue(stated) : DEFAULT_ALIGNMENT;
    for (uint64_t power = 1; power <= UINT32_MAX; power *= 2)
        if ((double)power == alignment) {
            take(in, -(uint64_t)(in->at - file) % power, 1);
            return;
        }
    stop(in, "the header is damaged: its alignment is not a power of two");
}

bool gguf_parse(container *self, const uint8_t *file, size_t size, failure *why) {
    cursor in = {file + strlen(GGUF_MAGIC), file + size, NULL};
    const uint32_t version = read_unsigned(&in, 4);
    const uint64_t tensors = read_unsigned(&in, 8), keys = read_unsigned(&in, 8);
    if (!in.problem && version != 2 && version != 3)
        return fail(why, "this is not a little-endian GGUF file of version 2 or 3; `glmvis pull` fetches the weights");
    if (keys > MAX_KEYS || tensors > MAX_STORED_TENSORS)
        return fail(why, "the header is damaged: it counts too many keys or tensors; " DOWNLOAD_AGAIN);
    self->is_gguf = true;
    self->metadata = cJSON_CreateObject();
    self->tensors = calloc(tensors + 1, sizeof *self->tensors);
    if (!self->metadata || !self->tensors) return fail_out_of_memory(why);
    for (uint64_t i = 0; i < keys && !in.problem; i++) read_key(self->metadata, &in);
    while (self->count < tensors && !in.problem) read_tensor(&self->tensors[self->count++], &in);
    if (tensors) skip_padding(&in, file, self->metadata);
    self->data = in.at;
    return !in.problem || fail(why, "%s; " DOWNLOAD_AGAIN, in.problem);
}
