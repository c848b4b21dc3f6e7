#include "base/library.h"

#include <ctype.h>
#include <dlfcn.h>
#include <pthread.h>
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

// Debian and Ubuntu name a library's package after its file: libgif.so.7 is in libgif7, libpng16.so.16 in libpng16-16.
static bool fail_as_not_installed(const optional_library *library, failure *why) {
    if (!strstr(library->package, "-dev"))
        return fail(why, "for %s, install the package %s (%s)", library->purpose, library->package, why->text);
    const char *file = library->file, *suffix = strstr(file, ".so.");
    return fail(why, "for %s, install the package %.*s%s%s (%s)", library->purpose, (int)(suffix - file), file,
                isdigit((unsigned char)suffix[-1]) ? "-" : "", suffix + strlen(".so."), why->text);
}

bool library_require(optional_library *library, failure *why) {
    if (!library->file)
        return fail(why, "%s needs the package %s; install it and build glmvis again from clean", library->purpose,
                    library->package);

    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&loading);
    if (!library->loaded) {
        library->loaded = library_load(library->file, library->names, library->pointers, why);
        if (library->loaded && library->start) library->start();
    }
    const bool loaded = library->loaded;
    pthread_mutex_unlock(&loading);
    return loaded || fail_as_not_installed(library, why);
}
