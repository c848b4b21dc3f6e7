// Damage may show only at an archive's end, so it is read through once before any of its images is used.
#pragma once
#include "encoder/sources/file_kind.h"
#include "encoder/sources/input.h"

typedef struct archive_check archive_check;

// The check runs on a thread of its own.
archive_check *archive_check_start(const input *archive, shard share, taken_kinds taken);
// Waits for it and frees it. Sets the archive's stamp, and the membership of the shard's first image.
// Fails if none of its members can be trusted; the caller adds the path.
bool archive_check_finish(membership *first, input *archive, archive_check *self, failure *why);
