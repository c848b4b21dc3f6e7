// A run of a file's bytes, read with its bounds checked: what lies past the end is empty, or zero.
#pragma once
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

typedef struct {
    const uint8_t *data;
    size_t size;
} span;

// At most `size` bytes, from `offset` on.
static inline span span_part(span all, size_t offset, size_t size) {
    if (offset >= all.size) return (span){all.data, 0};
    return (span){all.data + offset, size < all.size - offset ? size : all.size - offset};
}

static inline span span_from(span all, size_t offset) { return span_part(all, offset, SIZE_MAX); }

static inline bool span_matches(span all, size_t offset, const char *bytes, size_t size) {
    const span part = span_part(all, offset, size);
    return part.size == size && memcmp(part.data, bytes, size) == 0;
}

// `literal` may hold NULs.
#define SPAN_HAS(all, offset, literal) span_matches(all, offset, "" literal, sizeof(literal) - 1)

static inline uint64_t span_number(span all, size_t offset, size_t size, bool big_endian) {
    const span part = span_part(all, offset, size);
    uint64_t value = 0;
    for (size_t i = 0; part.size == size && i < size; i++)
        value = value << 8 | part.data[big_endian ? i : size - 1 - i];
    return value;
}

// Of at most 4 bytes.
static inline uint32_t span_big(span all, size_t offset, size_t size) { return span_number(all, offset, size, true); }
static inline uint32_t span_little(span all, size_t offset, size_t size) {
    return span_number(all, offset, size, false);
}

// From the first place that has `literal`; empty if none does.
#define SPAN_FIND(all, literal) span_find(all, "" literal, sizeof(literal) - 1)

static inline span span_find(span all, const char *bytes, size_t size) {
    const uint8_t *found = all.size ? memmem(all.data, all.size, bytes, size) : NULL;
    return span_from(all, found ? (size_t)(found - all.data) : all.size);
}

static inline span span_without_last_zeros(span all) {
    while (all.size && !all.data[all.size - 1]) all.size--;
    return all;
}
