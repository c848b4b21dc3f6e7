#include "base/failure.h"

#include <stdarg.h>
#include <stdio.h>

bool(fail_as)(failure *why, failure_kind kind, const char *format, ...) {
    failure next;
    next.kind = kind;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(next.text, sizeof next.text, format, arguments);
    va_end(arguments);
    *why = next;
    return false;
}

bool(failure_classify)(failure *why, failure_kind kind) {
    if (why->kind == FAILURE_UNSTATED) why->kind = kind;
    return false;
}
