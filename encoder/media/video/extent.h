// Whether a clip's file ends where its container does. ffmpeg often reads a shorter or a longer one without a word.
#pragma once
#include "encoder/media/file.h"

typedef enum {
    EXTENT_WHOLE, // as far as the container tells
    EXTENT_CUT,
    EXTENT_JOINED, // another recording follows, which ffmpeg would leave out
} clip_extent;

clip_extent extent_of(const media_file *file);
