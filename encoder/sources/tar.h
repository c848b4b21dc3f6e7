// The files in a tar archive, read in order without unpacking it. Failures give the cause; the caller adds the path.
#pragma once
#include "encoder/sources/contents.h"
#include "encoder/sources/file_kind.h"

typedef struct tar tar;

tar *tar_open(const char *path, failure *why);
// Also takes NULL.
void tar_close(tar *self);

typedef struct {
    const char *name; // contained; it lasts until the next call
    int64_t size;
    file_kind kind; // by its name, or if that tells nothing by its content
} tar_member;

typedef enum {
    TAR_FILE,
    TAR_END,     // why->text is empty
    TAR_CUT,     // it stops short, and its whole members are sound
    TAR_DAMAGED, // none of its members can be trusted
} tar_step;

tar_step tar_next(tar *self, tar_member *member, failure *why);
// The bytes of the member that tar_next gave last.
bool tar_read(tar *self, contents *file, failure *why);
// Whether tar_read failed for a cause that ends the archive too.
bool tar_is_broken(const tar *self);
