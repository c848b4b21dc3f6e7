// Run-time dispatch for loops that the compiler vectorises.
#pragma once

// Compiles a static function once for each instruction set; the loader picks. The build never contracts or reorders
// float arithmetic, so all versions give the same bits. An OpenMP region inside the function would not be cloned.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) // which would instrument the loader's callback
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif
