#include "base/paths.h"

#include "base/allocate.h"

#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

// Drops the empty and `.` parts of `path`, in place.
static char *tidy(char *path, bool keep_root_and_parents) {
    char *const start = path + (keep_root_and_parents && *path == '/'), *out = start;
    for (const char *part = start; *part;) {
        const size_t length = strcspn(part, "/");
        const char *next = part + length + (part[length] == '/');
        if (length > (keep_root_and_parents ? 1 : 2) || strspn(part, ".") < length) {
            if (out > start) *out++ = '/';
            out = (char *)memmove(out, part, length) + length;
        }
        part = next;
    }
    *out = '\0';
    return path;
}

char *contained_name(const char *path) { return tidy(copy_text(path), false); }

static char working_folder[PATH_MAX];

static void note_working_folder(void) {
    if (!getcwd(working_folder, sizeof working_folder)) strcpy(working_folder, ".");
}

char *absolute_path(const char *path) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, note_working_folder);
    return tidy(JOIN_TEXTS(*path == '/' ? "" : working_folder, "/", path), true);
}

char *hidden_beside(const char *path, const char *ending) {
    const char *name = basename(path);
    return format_text("%.*s.%s%s", (int)(name - path), path, name, ending);
}

bool is_hidden(const char *name) { return *name == '.' || strstr(name, "/."); }

const char *path_below(const char *folder, const char *path) {
    const size_t length = strcmp(folder, "/") ? strlen(folder) : 0;
    return !strncmp(path, folder, length) && path[length] == '/' ? path + length + 1 : NULL;
}
