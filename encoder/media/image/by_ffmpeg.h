// The route for rare formats, which have no library of their own: the program ffmpeg decodes them.
#pragma once
#include "encoder/media/image/decoder.h"

// The memory that it takes, here and in ffmpeg.
enum { FFMPEG_BYTES_PER_PIXEL = 32 };

// A pixel format, by ffmpeg's name.
typedef struct {
    const char *name;
    int bytes;
} ffmpeg_pixels;

#define FFMPEG_RGBA ((ffmpeg_pixels){"rgba", 4})
#define FFMPEG_RGBA_16 ((ffmpeg_pixels){"rgba64", 8})

// Returns the pixels, for the caller to free, or NULL.
// `codec` is ffmpeg's name for the format, and `format` the user's.
void *ffmpeg_decode_image(const image_source *source, const char *codec, ffmpeg_pixels wanted, const char *format,
                          failure *why);

// Decodes and paints a file of 8 bits a sample.
bool ffmpeg_paint_image(painter *out, const image_source *source, const char *codec, const char *format, failure *why);
