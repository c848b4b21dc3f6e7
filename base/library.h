// Shared libraries loaded on first use. Linking them would cost every run, even --help, tens of milliseconds.
#pragma once
#include "base/failure.h"

#include <stddef.h>

// A module lists the functions that it calls once, as `#define FUNCTIONS(X) X(name) X(name) ...`, and then has
//     static struct { FUNCTIONS(LIBRARY_POINTER) } api;
//     library_load("libname.so.1", FUNCTIONS(LIBRARY_NAME), &api, why);
#define LIBRARY_POINTER(name) __typeof__(name) *name;
#define LIBRARY_NAME(name) #name "\0"

// Fills `pointers` with the address of each of `names`, which follow one another and end with an empty one.
bool library_load(const char *file, const char *names, void *pointers, failure *why);
