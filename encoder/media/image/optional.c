#include "encoder/media/image/optional.h"

#include <pthread.h>

bool optional_load(optional_library *library, failure *why) {
    if (!library->file)
        return fail(why, "this build cannot read %s; install the package %s and build glmvis again from clean",
                    library->format, library->package);

    static pthread_mutex_t loading = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&loading);
    if (!library->loaded) {
        library->loaded = library_load(library->file, library->names, library->pointers, why);
        if (library->loaded && library->start) library->start();
    }
    const bool loaded = library->loaded;
    pthread_mutex_unlock(&loading);
    return loaded || fail(why, "to read %s, install the package %s (%s)", library->format, library->package, why->text);
}
