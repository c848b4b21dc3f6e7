// Shared libraries loaded on first use. Linking them would cost every run, even --help, tens of milliseconds.
#pragma once
#include "base/failure.h"

#include <stddef.h>

// A module lists the functions that it calls once, as `#define FUNCTIONS(X) X(name) X(name) ...`, and then has
//     static struct { FUNCTIONS(LIBRARY_POINTER) } api;
//     static optional_library library = {"reading WebP", "libwebp-dev", "libwebp.so.7", FUNCTIONS(LIBRARY_NAME), &api};
//     if (!library_require(&library, why)) ...
#define LIBRARY_POINTER(name) __typeof__(name) *name;
#define LIBRARY_NAME(name) #name "\0"

// One that a build or a machine may lack.
typedef struct {
    const char *purpose, *package; // for the failure; a -dev package is named only if the build lacked it
    const char *file, *names;      // NULL in a build made without those; the file is NAME.so.VERSION
    void *pointers;
    void (*start)(void); // if not NULL, runs once after loading
    bool loaded;
} optional_library;

// Loads it unless it is loaded. Any thread may call it. The failure names the package.
bool library_require(optional_library *library, failure *why);

// Fills `pointers` with the address of each of `names`, which follow one another and end with an empty one.
bool library_load(const char *file, const char *names, void *pointers, failure *why);
