// stb_image, for the formats whose files it decodes once they have been checked and their headers put in order.
#pragma once
#include "encoder/media/image/decoder.h"

// Decodes the file that `parts` make up, one after another; they are used up. `expected` gives its size and bounds
// its memory. The caller frees out->pixels.
bool stb_decode(picture *out, span *parts, int count, const image_header *expected, const char *format, failure *why);

// Decodes it and paints it.
bool stb_paint(painter *out, span *parts, int count, const image_source *source, const char *format, failure *why);
