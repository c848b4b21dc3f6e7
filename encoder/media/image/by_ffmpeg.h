// The route for rare formats, which have no library of their own: the program ffmpeg decodes them.
#pragma once
#include "encoder/media/image/decoder.h"

// The memory that it takes, here and in ffmpeg.
enum { FFMPEG_BYTES_PER_PIXEL = 32 };

// Returns the pixels as RGBA, for the caller to free, or NULL. They have 16 bits a sample if the header is deep.
// `codec` is ffmpeg's name for the format, and `format` the user's.
void *ffmpeg_decode_image(const image_source *source, const char *codec, const char *format, failure *why);

// Decodes and paints a file of 8 bits a sample.
bool ffmpeg_paint_image(painter *out, const image_source *source, const char *codec, const char *format, failure *why);
