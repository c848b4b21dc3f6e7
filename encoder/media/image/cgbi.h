// Apple's CgBI variant of PNG, as in iOS apps, which libpng cannot read.
#pragma once
#include "encoder/media/image/decoder.h"

// For a file whose chunks have been checked.
bool cgbi_decode(painter *out, const image_source *source, failure *why);
