// What each format provides. A decoder's failures give the cause, and the remedy where there is one.
#pragma once
#include "base/library.h"
#include "encoder/media/image/orientation.h"
#include "encoder/media/image/picture.h"

typedef struct {
    int64_t width, height; // as stored, and not yet checked against the limits
    int orientation;
    int bytes_per_pixel; // the most that decoding holds, beside the file and the painter
    bool deep;           // its samples go through levels.h
    bool is_revised;     // as in image_plan, for another reason than that
} image_header;

typedef struct {
    span file;
    uint64_t directory; // of a TIFF's page, or 0
    image_header header;
    const image_options *options;
} image_source;

typedef struct {
    const char *name;
    bool (*recognise)(span file);
    optional_library *library; // that is loaded first, or NULL
    // Fills in source->header.
    bool (*read_header)(image_source *source, failure *why);
    // For a header that is within the limits.
    bool (*decode)(painter *out, const image_source *source, failure *why);
    // What follows all that belongs to the image. NULL if the format does not tell.
    span (*after_end)(span file);
} decoder;

extern const decoder jpeg_decoder, png_decoder, bmp_decoder, gif_decoder, pnm_decoder, webp_decoder, tiff_decoder,
    heif_decoder, jxl_decoder, jpeg2000_decoder, psd_decoder, ico_decoder, tga_decoder;

// For a format that wraps another's file: reads its header, and checks it against the limits.
bool decoder_read_header(const decoder *format, image_source *source, failure *why);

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
