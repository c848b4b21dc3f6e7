// Why a call failed, as one sentence for the user: the file, the cause and the remedy.
// Below the commands it names no flag. It may name "the option max_tokens", which a command rewords.
#pragma once
#include <stdbool.h>

// Most failures leave their kind unstated, and take it from where they happen.
typedef enum {
    FAILURE_UNSTATED,
    FAILURE_INPUT,
    FAILURE_REQUEST,
    FAILURE_WEIGHTS,
    FAILURE_DEVICE,
    FAILURE_MEMORY,
    FAILURE_CANCELLED,
} failure_kind;

typedef struct {
    failure_kind kind;
    char text[1024];
} failure;

// Sets the text and returns false, so that a caller can write `return fail(why, ...)`.
// The arguments may include why->text, to put a file's name before a cause.
bool fail(failure *why, const char *format, ...) __attribute__((format(printf, 2, 3)));
bool fail_as(failure *why, failure_kind kind, const char *format, ...) __attribute__((format(printf, 3, 4)));

#define fail_out_of_memory(why) fail_as(why, FAILURE_MEMORY, "out of memory")

// Gives a failure this kind, unless it states one. Returns false.
bool failure_classify(failure *why, failure_kind kind);

#ifdef __clang_analyzer__ // it cannot see into another file that the result is always false
#define fail(...) (fail(__VA_ARGS__) && false)
#define fail_as(...) (fail_as(__VA_ARGS__) && false)
#define failure_classify(...) (failure_classify(__VA_ARGS__) && false)
#endif
