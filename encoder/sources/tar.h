// The images in a tar archive, read in one pass without unpacking it.
#pragma once
#include "encoder/sources/input.h"

typedef struct tar tar;

bool tar_has_extension(const char *name);

// `archive` must outlive the reader. Failures give the cause; the caller adds the archive's path.
tar *tar_open(const input *archive, failure *why);
void tar_close(tar *self);

// Moves to the next image. At the end it returns false, and why->text is empty unless the archive is damaged.
bool tar_next(tar *self, input *member, failure *why);
// The bytes of the member that tar_next gave last.
bool tar_read(tar *self, contents *file, failure *why);
