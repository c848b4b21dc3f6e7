// The pictures that `check` carries with it.
#pragma once
#include "encoder/media/media.h"

typedef struct {
    const char *name;
    media_source source;
    bool is_flat; // then the real tower is reported to magnify rounding several times more
} sample_picture;

// The first is det112.png, which has a known answer.
enum { SAMPLE_PICTURES = 3 };
void sample_pictures(sample_picture out[SAMPLE_PICTURES]);
