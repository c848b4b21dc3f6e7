#include "base/failure.h"

#include <stdarg.h>
#include <stdio.h>

static void set(failure *why, failure_kind kind, const char *format, va_list arguments) {
    failure next;
    next.kind = kind;
    vsnprintf(next.text, sizeof next.text, format, arguments);
    *why = next;
}

bool(fail)(failure *why, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set(why, FAILURE_UNSTATED, format, arguments);
    va_end(arguments);
    return false;
}

bool(fail_as)(failure *why, failure_kind kind, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    set(why, kind, format, arguments);
    va_end(arguments);
    return false;
}

bool(failure_classify)(failure *why, failure_kind kind) {
    if (why->kind == FAILURE_UNSTATED) why->kind = kind;
    return false;
}
