#include "encoder/sources/file_list.h"

#include <string.h>

static const char utf8_mark[] = "\xef\xbb\xbf";

// Reads up to the next separator, and leaves it in *last. A CRLF is a line and then a blank one.
static bool read_entry(file_list *self, int *last, failure *why) {
    size_t length = 0;
    while ((*last = getc_unlocked(self->stream)) != EOF) {
        if (self->nul_separated ? *last == '\0' : *last == '\n' || *last == '\r') break;
        if (*last == '\0')
            return fail(why, "%s holds NUL bytes: add -0 if they end its paths, or save it as UTF-8 if it is UTF-16",
                        self->name);
        if (length + 1 == sizeof self->path)
            return fail(why, "%s: entry %zu is too long to be a path; give a list of paths, one %s", self->name,
                        self->count + 1, self->nul_separated ? "before each NUL" : "a line");
        self->path[length++] = (char)*last;
        // A mark may start any line, since lists get joined with cat.
        if (length == 3 && !self->nul_separated && !memcmp(self->path, utf8_mark, 3)) length = 0;
    }
    while (!self->nul_separated && length > 0 && strchr(" \t", self->path[length - 1])) length--;
    self->path[length] = '\0';
    return !ferror(self->stream) || fail(why, "%s: %m", self->name);
}

list_step file_list_next(file_list *self, failure *why) {
    for (int last = 0; last != EOF;) {
        if (!read_entry(self, &last, why)) return LIST_BROKEN;
        if (*self->path) return self->count++, LIST_PATH;
    }
    return LIST_END;
}
