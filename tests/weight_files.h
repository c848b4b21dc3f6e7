// Writes safetensors and GGUF files for tests. It shares no code with the parsers.
#pragma once
#include "weights/table.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    char name[96];
    value_type type;
    tensor_shape shape;
    int foreign_type; // if not 0, stated in place of `type`: a GGUF code, or in safetensors "U32"
    long offset;      // set by the writers: where its values belong in the file
} planned_tensor;

// A GGUF key: a string if `text` is set, three floats if `colour` is, and otherwise a number.
typedef struct {
    const char *name, *text;
    double number;
    const float *colour;
} planned_key;

static inline size_t planned_values(const planned_tensor *planned) {
    size_t count = 1;
    for (int i = 0; i < planned->shape.rank; i++) count *= planned->shape.sides[i];
    return count;
}

static inline long planned_bytes(const planned_tensor *planned) {
    return (long)values_bytes(planned->type, planned_values(planned));
}

// Both writers put out the header alone, and return the size of the whole file.
static inline long write_safetensors_header(FILE *out, planned_tensor *tensors, int count) {
    static const char *const types[] = {"F32", "F16", "BF16"};
    long end = 0;
    fputs("________{\"__metadata__\":{\"format\":\"pt\"}", out);
    for (planned_tensor *next = tensors; next < tensors + count; next++) {
        fprintf(out, ",\"%s\":{\"dtype\":\"%s\",\"shape\":[", next->name,
                next->foreign_type ? "U32" : types[next->type]);
        for (int i = 0; i < next->shape.rank; i++) fprintf(out, "%s%ld", i ? "," : "", (long)next->shape.sides[i]);
        next->offset = end;
        end += planned_bytes(next);
        fprintf(out, "],\"data_offsets\":[%ld,%ld]}", next->offset, end);
    }
    fputs(ftell(out) % 2 ? "} " : "}", out); // the data starts at an odd address
    const long start = ftell(out), length = start - 8;
    rewind(out);
    fwrite(&length, 8, 1, out);
    fseek(out, start, SEEK_SET);
    for (int i = 0; i < count; i++) tensors[i].offset += start;
    return start + end;
}

static inline void put_integer(FILE *out, uint64_t value, size_t bytes) { fwrite(&value, bytes, 1, out); }

static inline void put_string(FILE *out, const char *text) {
    put_integer(out, strlen(text), 8);
    fputs(text, out);
}

static inline void put_key(FILE *out, const planned_key *key) {
    enum { UINT32 = 4, FLOAT32 = 6, STRING = 8, ARRAY = 9 };
    put_string(out, key->name);
    if (key->text) {
        put_integer(out, STRING, 4);
        put_string(out, key->text);
    } else if (key->colour) {
        put_integer(out, ARRAY, 4);
        put_integer(out, FLOAT32, 4);
        put_integer(out, 3, 8);
        fwrite(key->colour, sizeof(float), 3, out);
    } else if (key->number == (uint32_t)key->number) {
        put_integer(out, UINT32, 4);
        put_integer(out, (uint32_t)key->number, 4);
    } else {
        put_integer(out, FLOAT32, 4);
        fwrite(&(float){(float)key->number}, sizeof(float), 1, out);
    }
}

// `keys` ends with {0}.
static inline long write_gguf_header(FILE *out, const planned_key *keys, planned_tensor *tensors, int count) {
    static const int codes[] = {[TYPE_F32] = 0, [TYPE_F16] = 1, [TYPE_BF16] = 30, [TYPE_Q8_0] = 8};
    int key_count = 0;
    while (keys[key_count].name) key_count++;
    fputs("GGUF", out);
    put_integer(out, 3, 4);
    put_integer(out, count, 8);
    put_integer(out, key_count, 8);
    for (int i = 0; i < key_count; i++) put_key(out, &keys[i]);
    long end = 0;
    for (planned_tensor *next = tensors; next < tensors + count; next++) {
        next->offset = (end + 31) / 32 * 32;
        end = next->offset + planned_bytes(next);
        put_string(out, next->name);
        put_integer(out, next->shape.rank, 4);
        for (int i = next->shape.rank; i-- > 0;) put_integer(out, next->shape.sides[i], 8);
        put_integer(out, next->foreign_type ? next->foreign_type : codes[next->type], 4);
        put_integer(out, next->offset, 8);
    }
    while (ftell(out) % 32) fputc(0, out);
    for (int i = 0; i < count; i++) tensors[i].offset += ftell(out);
    return ftell(out) + end;
}
