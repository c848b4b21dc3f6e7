// The harness of the C tests. A test program prints one line a test: "pass NAME", "FAIL NAME" or "skip NAME".
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

void test_register(const char *name, void (*run)(void));
void test_fail(const char *file, int line, const char *format, ...) __attribute__((format(printf, 3, 4)));
void test_skip(const char *reason);

// Seeded anew for each test.
uint32_t random_bits(void);
float random_normal(void);

// |found - expected| / |expected|, or infinity if a value is not finite.
double relative_l2(const float *found, const float *expected, size_t count);

#ifdef __cplusplus
}
#endif

#define TEST(name)                                                                                                     \
    static void name(void);                                                                                            \
    __attribute__((constructor)) static void register_##name(void) { test_register(#name, name); }                     \
    static void name(void)

// Both leave the function that they are in.
#define CHECK(condition, ...)                                                                                          \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            test_fail(__FILE__, __LINE__, __VA_ARGS__);                                                                \
            return;                                                                                                    \
        }                                                                                                              \
    } while (0)
#define SKIP_UNLESS(condition, reason)                                                                                 \
    do {                                                                                                               \
        if (!(condition)) {                                                                                            \
            test_skip(reason);                                                                                         \
            return;                                                                                                    \
        }                                                                                                              \
    } while (0)
