// Loads OpenBLAS with the right kernels and without threads of its own.
#include "kernels/cpu/blas.h"

#include "base/library.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

// OpenBLAS exports these, and declares them in no header that it installs.
void *blas_memory_alloc(int position);
void blas_memory_free(void *buffer);

#define FUNCTIONS(X)                                                                                                   \
    X(cblas_sgemm)                                                                                                     \
    X(blas_memory_alloc)                                                                                               \
    X(blas_memory_free)                                                                                                \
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

// One caller's work space is 128 MiB or less. The rest is for what other threads take meanwhile.
static bool has_room_for_work_space(void) {
    const size_t bytes = (size_t)160 << 20;
    void *trial = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return trial != MAP_FAILED && munmap(trial, bytes) == 0;
}

bool blas_reserve(int callers, failure *why) {
    void *spaces[BLAS_MAX_CALLERS];
    int count = 0;
    while (count < callers && has_room_for_work_space()) spaces[count++] = api.blas_memory_alloc(0);
    for (int i = 0; i < count; i++) api.blas_memory_free(spaces[i]);
    return count == callers ||
           fail(why,
                "out of memory: OpenBLAS needs 128 MiB of addresses for each of %d threads; raise the limit "
                "(ulimit -v), or set OMP_NUM_THREADS lower",
                callers);
}

const char *blas_kernels(void) { return api.openblas_get_corename(); }

void blas_multiply(float *out, bool add, operand a, operand b, int rows, int columns, int inner) {
    api.cblas_sgemm(CblasRowMajor, a.order, b.order, rows, columns, inner, 1, a.values, a.stride, b.values, b.stride,
                    add ? 1 : 0, out, columns);
}
