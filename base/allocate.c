#include "base/allocate.h"

#include <stdarg.h>
#include <string.h>

void *allocated(void *pointer) {
    if (pointer) return pointer;
    fputs("glmvis: out of memory\n", stderr);
    _Exit(2);
}

void *allocate(size_t size) { return allocated(calloc(1, size)); }

char *copy_text(const char *text) { return text ? allocated(strdup(text)) : NULL; }

char *format_text(const char *format, ...) {
    char *text;
    va_list arguments;
    va_start(arguments, format);
    const int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return allocated(length < 0 ? NULL : text);
}

char *join_texts(const char *const *parts) {
    size_t length = 0;
    for (const char *const *part = parts; *part; part++) length += strlen(*part);
    char *text = allocated(malloc(length + 1)), *end = text;
    *end = '\0';
    for (const char *const *part = parts; *part; part++) end = stpcpy(end, *part);
    return text;
}
