// Arrays that grow, where a lack of memory is a failure like any other.
#pragma once
#include "base/failure.h"

#include <stdlib.h>
#include <string.h>

// Appends a copy of `item` to the array at `*items`, which starts as NULL and is the caller's to free.
#define APPEND(items, count, item, why) append_item(items, count, item, sizeof **(items), why)

// The room is the count, rounded up to a power of two.
static inline bool append_item(void *items, size_t *count, const void *item, size_t size, failure *why) {
    char *array;
    memcpy(&array, items, sizeof array);
    if ((*count & (*count - 1)) == 0) {
        array = reallocarray(array, *count ? 2 * *count : 1, size);
        if (!array) return fail_out_of_memory(why);
        memcpy(items, &array, sizeof array);
    }
    memcpy(array + *count * size, item, size);
    ++*count;
    return true;
}
