// The libraries that a build or a machine may lack. Each is loaded when the first file of its format turns up.
#pragma once
#include "base/library.h"

typedef struct {
    const char *format, *package;
    const char *file, *names; // as for library_load; NULL in a build made without the library's headers
    void *pointers;
    void (*start)(void); // if not NULL, runs once after loading
    bool loaded;
} optional_library;

// Any thread may call it. The failure names the package.
bool optional_load(optional_library *library, failure *why);
