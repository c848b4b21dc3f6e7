// Windows' and OS/2's device-independent bitmap, which BMP and ICO files wrap.
#pragma once
#include "encoder/media/image/decoder.h"

typedef enum { BITMAP_BARE, BITMAP_RUN_LENGTH, BITMAP_JPEG, BITMAP_PNG } bitmap_coding;

typedef struct {
    int64_t width, height;
    bool top_first;
    bool has_wrong_offset;
    bitmap_coding coding;
    uint32_t bits, coded_bytes;
    uint32_t masks[4]; // red, green, blue and alpha
    span palette;
    size_t colour_bytes;
    span pixels; // to the end of the file
} bitmap;

bool bitmap_is_header_size(uint32_t bytes);

// `start` is where the file says that the pixels are, counted from the header, or 0.
bool bitmap_parse(bitmap *out, span from_header, size_t start, const char *format, failure *why);

// Each line is filled up to 32 bits.
static inline size_t bitmap_stride(int64_t width, uint32_t bits) { return (width * bits + 31) / 32 * 4; }

// Returns bare pixels as RGBA, top line first, for the caller to free, or NULL.
uint8_t *bitmap_read(const bitmap *in, const char *format, failure *why);
