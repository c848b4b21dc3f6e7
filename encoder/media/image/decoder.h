// What each format provides. A decoder's failures give the cause, and the remedy where there is one.
#pragma once
#include "encoder/media/image/orientation.h"
#include "encoder/media/image/picture.h"

typedef struct {
    int64_t width, height; // as stored, and not yet checked against the limits
    int orientation;
    int bytes_per_pixel; // the most that decoding holds, beside the file and the painter
} image_header;

// A file whose header has been read and found within the limits.
typedef struct {
    span file;
    image_header header;
    const image_options *options;
} image_source;

typedef struct {
    const char *name;
    bool (*recognise)(span file);
    // For a format whose library is optional: loads it, or names the package that has it.
    bool (*load)(failure *why);
    bool (*read_header)(image_header *out, span file, failure *why);
    bool (*decode)(painter *out, const image_source *source, failure *why);
} decoder;

extern const decoder jpeg_decoder, png_decoder, bmp_decoder, gif_decoder, pnm_decoder, webp_decoder, tiff_decoder,
    heif_decoder;

// The wording that all formats share. Each returns false.
static inline bool fail_cut(failure *why, const char *format) {
    return fail(why, "the %s file is cut short; copy or download it again", format);
}

static inline bool fail_damaged(failure *why, const char *format, const char *detail) {
    return fail(why, "the %s file is damaged (%s); copy or download it again", format, detail);
}

static inline bool fail_unsupported(failure *why, const char *kind) {
    return fail(why, "%s is not supported; convert it to PNG or JPEG", kind);
}
