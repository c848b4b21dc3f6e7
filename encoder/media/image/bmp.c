// BMP through stb_image. It misreads several of the format's headers, so each is restated as a version 4 header.
#include "encoder/media/image/stb.h"

#include <endian.h>
#include <stdlib.h>

enum { FILE_HEADER = 14, CORE_HEADER = 12, INFO_HEADER = 40, V3_HEADER = 56, V4_HEADER = 108, V5_HEADER = 124 };
enum { PLAIN, RLE8, RLE4, BIT_FIELDS };

typedef struct {
    int64_t width, height; // a negative height means that the top line comes first
    uint32_t header_bytes, bits, compression;
} bmp;

static bmp parse(span file) {
    const uint32_t header_bytes = span_little(file, FILE_HEADER, 4);
    if (header_bytes == CORE_HEADER)
        return (bmp){span_little(file, 18, 2), span_little(file, 20, 2), header_bytes, span_little(file, 24, 2), PLAIN};
    return (bmp){(int32_t)span_little(file, 18, 4), (int32_t)span_little(file, 22, 4), header_bytes,
                 span_little(file, 28, 2), span_little(file, 30, 4)};
}

static bool recognise(span file) {
    const uint32_t header_bytes = span_little(file, FILE_HEADER, 4);
    return SPAN_HAS(file, 0, "BM") &&
           (header_bytes == CORE_HEADER || (header_bytes >= INFO_HEADER && header_bytes <= V5_HEADER));
}

static bool read_header(image_header *out, span file, failure *why) {
    const bmp in = parse(file);
    if (file.size < FILE_HEADER + in.header_bytes) return fail_cut(why, "BMP");
    if (in.compression == RLE8 || in.compression == RLE4) return fail_unsupported(why, "a run-length (RLE) BMP");
    if (in.compression > BIT_FIELDS) return fail_unsupported(why, "a compressed BMP");
    if (in.bits != 1 && in.bits != 4 && in.bits != 8 && in.bits != 16 && in.bits != 24 && in.bits != 32)
        return fail_unsupported(why, "a BMP of this depth");
    *out = (image_header){in.width, llabs(in.height), UPRIGHT, 4};
    return true;
}

// Red, green, blue and alpha. Without masks in the file, the spare bits of a pixel are not alpha.
static uint32_t mask(span file, const bmp *in, int channel) {
    if (in->compression == PLAIN)
        return channel == 3 ? 0 : in->bits == 16 ? 0x7c00 >> 5 * channel : 0xff0000 >> 8 * channel;
    return channel < 3 || in->header_bytes >= V3_HEADER ? span_little(file, FILE_HEADER + INFO_HEADER + 4 * channel, 4)
                                                        : 0;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    const span file = source->file;
    const bmp in = parse(file);
    const size_t colours = in.bits <= 8 ? (size_t)1 << in.bits : 0, start = span_little(file, 10, 4);
    const size_t size = (in.width * in.bits + 31) / 32 * 4 * source->header.height;
    if (start < FILE_HEADER + in.header_bytes) return fail_damaged(why, "BMP", "its pixels overlap its header");
    if (span_from(file, start).size < size) return fail_cut(why, "BMP");

    // From the file header's size field on, everything is a 32-bit word.
    enum { START = 2, HEADER, WIDTH_FIELD, HEIGHT_FIELD, PLANES_AND_BITS, COMPRESSION, MASKS = 13, PALETTE = 30 };
    uint32_t words[PALETTE + 256] = {
        [START] = FILE_HEADER + V4_HEADER + 4 * colours,
        [HEADER] = V4_HEADER,
        [WIDTH_FIELD] = in.width,
        [HEIGHT_FIELD] = in.height,
        [PLANES_AND_BITS] = 1 | in.bits << 16,
        [COMPRESSION] = in.bits == 16 || in.bits == 32 ? BIT_FIELDS : PLAIN,
    };
    for (int c = 0; c < 4 && words[COMPRESSION] == BIT_FIELDS; c++) words[MASKS + c] = mask(file, &in, c);
    const span palette = span_from(span_part(file, 0, start), FILE_HEADER + in.header_bytes);
    for (size_t i = 0; i < colours; i++)
        words[PALETTE + i] = span_little(palette, i * (in.header_bytes == CORE_HEADER ? 3 : 4), 3);
    for (size_t i = 0; i < PALETTE + colours; i++) words[i] = htole32(words[i]);

    span parts[] = {span_part(file, 0, 2), {(uint8_t *)words, 4 * (PALETTE + colours)}, span_part(file, start, size)};
    return stb_paint(out, parts, 3, source, "BMP", why);
}

const decoder bmp_decoder = {"BMP", recognise, NULL, read_header, decode};
