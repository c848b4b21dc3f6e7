// BMP: bare pixels are read in place, runs by ffmpeg, and a wrapped JPEG or PNG by that format's decoder.
#include "encoder/media/image/bitmap.h"
#include "encoder/media/image/by_ffmpeg.h"

#include <stdlib.h>

enum { FILE_HEADER = 14 };

// A DIB file is a BMP without the file's header. It has no signature, so Windows' own header has to make sense.
static bool is_dib(span file) {
    const uint32_t header_bytes = span_little(file, 0, 4), planes = span_little(file, 12, 2);
    const uint32_t bits = span_little(file, 14, 2);
    return (header_bytes == 40 || header_bytes == 108 || header_bytes == 124) && planes == 1 && bits && bits <= 32;
}

static bool recognise(span file) {
    return (SPAN_HAS(file, 0, "BM") && bitmap_is_header_size(span_little(file, FILE_HEADER, 4))) || is_dib(file);
}

static bool parse(bitmap *out, span file, failure *why) {
    if (is_dib(file))
        return bitmap_parse(out, file, 0, "DIB", why) &&
               (out->coding == BITMAP_BARE || fail_unsupported(why, "a compressed DIB"));
    const size_t start = span_little(file, 10, 4);
    if (!bitmap_parse(out, span_from(file, FILE_HEADER), start > FILE_HEADER ? start - FILE_HEADER : 0, "BMP", why))
        return false;
    return out->coding == BITMAP_BARE || (out->pixels.size && out->pixels.size >= out->coded_bytes) ||
           fail_cut(why, "BMP");
}

static const decoder *wrapped_format(const bitmap *in) {
    return in->coding == BITMAP_JPEG ? &jpeg_decoder : in->coding == BITMAP_PNG ? &png_decoder : NULL;
}

static bool read_header(image_source *source, failure *why) {
    bitmap in;
    if (!parse(&in, source->file, why)) return false;
    const decoder *wrapped = wrapped_format(&in);
    if (!wrapped) {
        const int held = in.coding == BITMAP_BARE ? 4 : FFMPEG_BYTES_PER_PIXEL;
        source->header =
            (image_header){in.width, in.height, UPRIGHT, held, .is_revised = in.has_wrong_offset || in.masks[3]};
        return true;
    }
    if (!wrapped->recognise(in.pixels)) return fail_damaged(why, "BMP", "it lacks the JPEG or PNG that it announces");
    image_source inner = {.file = in.pixels};
    const bool read = decoder_read_header(wrapped, &inner, why);
    source->header = inner.header;
    return read;
}

// ffmpeg stops in silence where the runs do, so they must have their end marker if no size vouches for them. An
// unfinished download reads as empty lines.
static bool has_all_runs(const bitmap *in) {
    const span runs = in->coded_bytes ? span_part(in->pixels, 0, in->coded_bytes) : in->pixels;
    const size_t written = span_without_last_zeros(runs).size;
    return SPAN_HAS(runs, written - 2, "\0\1") || (in->coded_bytes && runs.size - written <= 4);
}

static bool decode(painter *out, const image_source *source, failure *why) {
    bitmap in;
    if (!parse(&in, source->file, why)) return false;
    if (wrapped_format(&in))
        return wrapped_format(&in)->decode(out, &(image_source){in.pixels, 0, source->header, source->options}, why);
    if (in.coding == BITMAP_RUN_LENGTH)
        return has_all_runs(&in) ? ffmpeg_paint_image(out, source, "bmp", "BMP", why) : fail_cut(why, "BMP");
    uint8_t *pixels = bitmap_read(&in, "BMP", why);
    if (!pixels) return false;
    ignore_unset_alpha(pixels, in.width * in.height);
    picture_paint(out, &(picture){pixels, 4 * in.width, (int)in.width, (int)in.height, 4}, source->options);
    free(pixels);
    return true;
}

static span after_end(span file) {
    bitmap in;
    if (is_dib(file))
        return parse(&in, file, &(failure){0})
                   ? span_from(in.pixels, bitmap_stride((uint32_t)in.width, in.bits) * in.height)
                   : (span){0};
    return span_from(file, span_little(file, 2, 4) ? span_little(file, 2, 4) : file.size);
}

const decoder bmp_decoder = {"BMP", recognise, NULL, read_header, decode, after_end};
