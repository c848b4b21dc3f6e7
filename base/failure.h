// Why a call failed, as one sentence for the user: the file, the cause and the remedy.
#pragma once
#include <stdbool.h>

typedef struct {
    char text[1024];
} failure;

// Sets the text and returns false, so that a caller can write `return fail(why, ...)`.
// The arguments may include why->text, to put a file's name before a cause.
bool fail(failure *why, const char *format, ...) __attribute__((format(printf, 2, 3)));

#ifdef __clang_analyzer__ // it cannot see into another file that the result is always false
#define fail(...) (fail(__VA_ARGS__), false)
#endif
