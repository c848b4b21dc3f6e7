// Loads OpenBLAS with the right kernels and without threads of its own.
#include "kernels/cpu/blas.h"

#include "base/library.h"

#include <pthread.h>
#include <stdlib.h>

#define FUNCTIONS(X)                                                                                                   \
    X(cblas_sgemm)                                                                                                     \
    X(openblas_get_corename)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static bool loaded;
static failure load_failure;

// OpenBLAS reads its settings from the environment, which is safe to change only before any thread starts.
__attribute__((constructor)) static void configure(void) {
    setenv("OPENBLAS_NUM_THREADS", "1", 1); // its threads would split a product, and so round, by their number
#ifdef __x86_64__
    // It goes by model number, and takes SSE3 kernels on a processor newer than itself. The user's choice stands.
    __builtin_cpu_init();
    if (__builtin_cpu_supports("avx512vl")) setenv("OPENBLAS_CORETYPE", "SkylakeX", 0);
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) setenv("OPENBLAS_CORETYPE", "Haswell", 0);
#endif
}

static void load(void) { loaded = library_load("libopenblas.so.0", FUNCTIONS(LIBRARY_NAME), &api, &load_failure); }

bool blas_load(failure *why) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded || fail(why, "the CPU back end needs OpenBLAS (%s); install libopenblas0", load_failure.text);
}

const char *blas_kernels(void) { return api.openblas_get_corename(); }

void blas_multiply(float *out, bool add, operand a, operand b, int rows, int columns, int inner) {
    api.cblas_sgemm(CblasRowMajor, a.order, b.order, rows, columns, inner, 1, a.values, a.stride, b.values, b.stride,
                    add ? 1 : 0, out, columns);
}
