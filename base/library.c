#include "base/library.h"

#include <dlfcn.h>
#include <string.h>

bool library_load(const char *file, const char *names, void *pointers, failure *why) {
    void *library = dlopen(file, RTLD_LAZY | RTLD_LOCAL);
    if (!library) return fail(why, "%s", dlerror());
    for (char *slot = pointers; *names; names += strlen(names) + 1, slot += sizeof(void *)) {
        void *address = dlsym(library, names);
        if (!address) return fail(why, "%s has no function %s", file, names);
        memcpy(slot, &address, sizeof address);
    }
    return true;
}
