// Support for tests that run the tower on every back end and choice of kernels.
#pragma once
#include "encoder/core/tower.h"
#include "tests/check.h"
#include "weights/stand_in.h"

// Stand-in weights, written on first use and kept until the program ends.
const model *test_stand_in(const stand_in_options *options);
// The usual kind, of seed 0.
const model *test_weights(int depth, double qk_gain);

// For changing weights. All that these make is kept until the test ends.
model *test_copy(const model *weights);
// Gives a tensor its own values in float32, and returns them.
float *test_widen(tensor *from);
// Stores a tensor in another type, at an odd address.
void test_convert(tensor *target, value_type type);

// Noise that differs from call to call; with `pair`, in two frames. It is kept until the test ends.
canvas test_canvas(int cells_across, int cells_down, bool pair);

// These end the program if they fail. A tower and its jobs are closed when the test ends.
tower *test_tower(const tower_options *options, const model *weights);
tower_job *test_job(tower *owner);

// One batch's results, in copies that are kept until the test ends.
const embedding *test_encode(tower_job *job, const canvas *canvases, int count, stage stop, output_form form);

// Zeroed memory, aligned to a cache line, that is kept until the test ends.
void *test_memory(size_t bytes);
// Frees all that was kept. test_on does so itself.
void test_release(void);

// Runs a test, or skips it if its device is absent, and then frees what it kept.
void test_on(void (*test)(const tower_options *), tower_options options);

#define TEST_ON(name, suffix, ...)                                                                                     \
    TEST(name##_##suffix) { test_on(name, (tower_options){.device = __VA_ARGS__}); }

// The body sees `const tower_options *options`.
#define TEST_ON_CPU(name)                                                                                              \
    static void name(const tower_options *options);                                                                    \
    TEST_ON(name, cpu, DEVICE_CPU, 0, PRECISION_EXACT, KERNELS_FASTEST)                                                \
    TEST_ON(name, cpu_half, DEVICE_CPU, 0, PRECISION_HALF, KERNELS_FASTEST)                                            \
    static void name(const tower_options *options)

#define TEST_ON_GPU(name, arithmetic)                                                                                  \
    static void name(const tower_options *options);                                                                    \
    TEST_ON(name, cuda_fastest, DEVICE_CUDA, 0, arithmetic, KERNELS_FASTEST)                                           \
    static void name(const tower_options *options)

#define TEST_EVERYWHERE(name)                                                                                          \
    static void name(const tower_options *options);                                                                    \
    TEST_ON(name, cuda_fastest, DEVICE_CUDA, 0, PRECISION_HALF, KERNELS_FASTEST)                                       \
    TEST_ON(name, cuda_general_softmax, DEVICE_CUDA, 0, PRECISION_HALF, KERNELS_GENERAL_SOFTMAX)                       \
    TEST_ON(name, cuda_portable, DEVICE_CUDA, 0, PRECISION_HALF, KERNELS_PORTABLE)                                     \
    TEST_ON(name, cuda_exact, DEVICE_CUDA, 0, PRECISION_EXACT, KERNELS_FASTEST)                                        \
    TEST_ON_CPU(name)
