// Single-threaded float32 products from OpenBLAS, which is loaded on first use.
#pragma once
#include "base/failure.h"

#include <cblas.h>

// Debian's OpenBLAS has work space for this many callers at once.
enum { BLAS_MAX_CALLERS = 128 };

bool blas_load(failure *why);
// Has OpenBLAS map its work space now. If it cannot do so during a product, it tries again for ever.
bool blas_reserve(int callers, failure *why);
// The family of kernels in use, such as "Haswell".
const char *blas_kernels(void);

// Row-major, `stride` floats from one row to the next; CblasTrans reads it transposed.
typedef struct {
    const float *values;
    int stride;
    enum CBLAS_TRANSPOSE order;
} operand;

// out = a b, or out += a b if `add`. out is [rows, columns] without gaps; a is [rows, inner], b is [inner, columns].
void blas_multiply(float *out, bool add, operand a, operand b, int rows, int columns, int inner);
