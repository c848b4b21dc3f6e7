#include "encoder/sources/file_list.h"

#include <string.h>

// A line that is too long is passed over up to here. What has no end even then is no list.
enum { MAX_SKIPPED_BYTES = 16 << 20, SHOWN_BYTES = 100 };

static const char utf8_mark[] = "\xef\xbb\xbf";

static list_step fail_as_too_long(file_list *self, list_step step, failure *why) {
    memcpy(self->path + SHOWN_BYTES, "...", sizeof "...");
    fail(why, "entry %zu of %s is too long to be a path; give a list of paths, one %s", self->count + 1, self->name,
         self->nul_separated ? "before each NUL" : "a line");
    return step;
}

// Reads up to the next separator, and leaves it in *last. A CRLF is a line and then a blank one.
static list_step read_entry(file_list *self, int *last, failure *why) {
    size_t length = 0, skipped = 0;
    bool has_nul = false;
    while ((*last = getc_unlocked(self->stream)) != EOF) {
        if (self->nul_separated ? *last == '\0' : *last == '\n' || *last == '\r') break;
        has_nul |= *last == '\0';
        if (has_nul && !self->is_live) break;
        if (length + 1 < sizeof self->path)
            self->path[length++] = (char)*last;
        else if (++skipped > MAX_SKIPPED_BYTES)
            break;
        // A mark may start any line, since lists get joined with cat.
        if (length == 3 && !self->nul_separated && !memcmp(self->path, utf8_mark, 3)) length = 0;
    }
    while (!self->nul_separated && length > 0 && strchr(" \t", self->path[length - 1])) length--;
    self->path[length] = '\0';
    if (ferror(self->stream)) {
        fail(why, "%s: %m", self->name);
        return LIST_BROKEN;
    }
    const list_step spoilt = skipped > MAX_SKIPPED_BYTES ? LIST_BROKEN : LIST_BAD_ENTRY;
    if (!has_nul) return skipped ? fail_as_too_long(self, spoilt, why) : LIST_PATH;
    fail(why, "%s holds NUL bytes: add -0 if they end its paths, or save it as UTF-8 if it is UTF-16", self->name);
    return self->is_live ? spoilt : LIST_BROKEN;
}

list_step file_list_next(file_list *self, failure *why) {
    for (int last = 0; last != EOF;) {
        const list_step step = read_entry(self, &last, why);
        if (step == LIST_PATH && !*self->path) continue;
        self->count++;
        return step;
    }
    return LIST_END;
}
