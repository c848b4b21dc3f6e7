// Runs the registered tests, or those whose names contain the first argument.
#include "tests/check.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_TESTS = 256 };

static struct {
    const char *name;
    void (*run)(void);
} tests[MAX_TESTS];
static int test_count;
static bool failed, skipped;
static uint64_t random_state;

void test_register(const char *name, void (*run)(void)) {
    if (test_count == MAX_TESTS) abort();
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

void test_fail(const char *file, int line, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    printf("  %s:%d: ", file, line);
    vprintf(format, arguments);
    putchar('\n');
    va_end(arguments);
    failed = true;
}

void test_skip(const char *reason) {
    printf("  %s\n", reason);
    skipped = true;
}

uint32_t random_bits(void) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(random_state >> 32);
}

float random_normal(void) {
    const double radius = sqrt(-2 * log((random_bits() + 1.0) * 0x1p-32));
    return (float)(radius * cos(2 * M_PI * random_bits() * 0x1p-32));
}

double relative_l2(const float *found, const float *expected, size_t count) {
    double error = 0, length = 0;
    for (size_t i = 0; i < count; i++) {
        const double difference = (double)found[i] - expected[i];
        error += difference * difference;
        length += (double)expected[i] * expected[i];
    }
    if (!isfinite(error)) return INFINITY;
    return error == 0 ? 0 : sqrt(error / length);
}

int main(int argc, char **argv) {
    bool any_failed = false;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (int i = 0; i < test_count; i++) {
        if (argc > 1 && !strstr(tests[i].name, argv[1])) continue;
        failed = skipped = false;
        random_state = 1;
        tests[i].run();
        printf("%s %s\n", failed ? "FAIL" : skipped ? "skip" : "pass", tests[i].name);
        any_failed |= failed;
    }
    return any_failed;
}
