// Run-time dispatch for loops that the compiler vectorises.
#pragma once

// Compiles a static function once for each instruction set; the loader picks. The build never contracts or reorders
// float arithmetic, so all versions give the same bits. An OpenMP region inside the function would not be cloned.
#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif
