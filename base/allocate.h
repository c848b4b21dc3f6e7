// Small allocations: names and bookkeeping. If one fails nothing can go on, so the process ends with status 2.
// Buffers whose size depends on an input use malloc, and report a failure like any other.
#pragma once
#include <stdio.h>
#include <stdlib.h>

// Returns its argument, which must not be NULL.
void *allocated(void *pointer) __attribute__((returns_nonnull));

// Filled with zeros.
void *allocate(size_t size) __attribute__((returns_nonnull));

// NULL gives NULL.
char *copy_text(const char *text);
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));
// The texts one after another. It is several times quicker than format_text, for what is done once for each input.
#define JOIN_TEXTS(...) join_texts((const char *const[]){__VA_ARGS__, NULL})
char *join_texts(const char *const *parts) __attribute__((returns_nonnull));
