// Bare pixels need no decoder, and are read in place.
#include "encoder/media/image/bitmap.h"

#include <stdlib.h>
#include <sys/param.h>

enum { CORE_HEADER = 12, SHORT_OS2_HEADER = 16, INFO_HEADER = 40, V3_HEADER = 56, OS2_HEADER = 64, V5_HEADER = 124 };
enum { PLAIN, RLE8, RLE4, BIT_FIELDS, JPEG, PNG, ALPHA_BIT_FIELDS };

bool bitmap_is_header_size(uint32_t bytes) {
    return bytes == CORE_HEADER || (bytes >= SHORT_OS2_HEADER && bytes <= V5_HEADER);
}

// OS/2 has other meanings for two of the compressions.
static bool choose_coding(bitmap *out, uint32_t compression, size_t header_bytes, failure *why) {
    const uint32_t bits = out->bits;
    if (compression == BIT_FIELDS && bits == 1) return fail_unsupported(why, "an OS/2 BMP with Huffman compression");
    if (compression == JPEG && header_bytes == OS2_HEADER) return fail_unsupported(why, "an OS/2 BMP with 24-bit RLE");
    if (compression > ALPHA_BIT_FIELDS) return fail_unsupported(why, "this BMP's compression");
    static const bitmap_coding codings[ALPHA_BIT_FIELDS + 1] = {
        [RLE8] = BITMAP_RUN_LENGTH, [RLE4] = BITMAP_RUN_LENGTH, [JPEG] = BITMAP_JPEG, [PNG] = BITMAP_PNG};
    out->coding = codings[compression];
    return out->coding != BITMAP_BARE || bits == 24 || (bits && bits <= 32 && powerof2(bits)) ||
           fail_unsupported(why, "a BMP of this depth");
}

// Returns where the palette starts. Without masks in the file, the spare bits of a pixel are not alpha.
static size_t read_masks(bitmap *out, span from_header, uint32_t compression, size_t header_bytes) {
    const bool stated = compression == BIT_FIELDS || compression == ALPHA_BIT_FIELDS;
    const size_t count = !stated ? 0 : compression == ALPHA_BIT_FIELDS || header_bytes >= V3_HEADER ? 4 : 3;
    for (int c = 0; c < 3; c++) out->masks[c] = out->bits == 16 ? 0x7c00 >> 5 * c : 0xff0000 >> 8 * c;
    for (size_t c = 0; c < count && out->bits != 24; c++)
        out->masks[c] = span_little(from_header, INFO_HEADER + 4 * c, 4);
    return stated ? MAX(header_bytes, INFO_HEADER + 4 * count) : header_bytes;
}

bool bitmap_parse(bitmap *out, span from_header, size_t start, const char *format, failure *why) {
    const size_t header_bytes = span_little(from_header, 0, 4);
    const span header = span_part(from_header, 0, header_bytes);
    if (header.size < header_bytes) return fail_cut(why, format);
    const bool is_core = header_bytes == CORE_HEADER;
    const int64_t height = is_core ? (int)span_little(header, 6, 2) : (int32_t)span_little(header, 8, 4);
    *out = (bitmap){.width = is_core ? (int)span_little(header, 4, 2) : (int32_t)span_little(header, 4, 4),
                    .height = llabs(height),
                    .top_first = height < 0,
                    .bits = span_little(header, is_core ? 10 : 14, 2),
                    .coded_bytes = span_little(header, 20, 4),
                    .colour_bytes = is_core ? 3 : 4};
    const uint32_t compression = span_little(header, 16, 4), used = span_little(header, 32, 4);
    if (!choose_coding(out, compression, header_bytes, why)) return false;

    const size_t palette_start = read_masks(out, from_header, compression, header_bytes);
    const size_t colours = !out->bits || out->bits > 8 ? 0 : used ? MIN(used, 256) : 1u << out->bits;
    // Some programs leave the offset out, or the palette out of the offset.
    out->has_wrong_offset = colours && start <= palette_start;
    if (start <= palette_start) start = palette_start + colours * out->colour_bytes;
    out->palette = span_part(from_header, palette_start, start - palette_start);
    out->pixels = span_from(from_header, start);
    return true;
}

// The most significant 8 of the masked bits. Fewer are repeated to fill the byte.
typedef struct {
    uint32_t mask;
    int shift;
    uint8_t levels[256];
} bit_field;

static void prepare_field(bit_field *out, uint32_t mask, uint8_t absent) {
    const int end = mask ? 32 - __builtin_clz(mask) : 0, bits = mask ? MIN(end - __builtin_ctz(mask), 8) : 0;
    *out = (bit_field){mask, end - bits, {absent}};
    for (int value = 0; bits && value < 1 << bits; value++) {
        int level = value << (8 - bits);
        for (int filled = bits; filled < 8; filled *= 2) level |= level >> filled;
        out->levels[value] = level;
    }
}

static void read_masked_line(uint8_t *out, const uint8_t *line, const bitmap *in, const bit_field fields[4]) {
    const size_t bytes = in->bits / 8;
    for (int64_t x = 0; x < in->width; x++, line += bytes) {
        const uint32_t pixel =
            line[0] | line[1] << 8 | (bytes > 2 ? line[2] << 16 : 0) | (bytes > 3 ? (uint32_t)line[3] << 24 : 0);
        for (int c = 0; c < 4; c++) *out++ = fields[c].levels[(pixel & fields[c].mask) >> fields[c].shift];
    }
}

static void read_indexed_line(uint8_t *out, const uint8_t *line, const bitmap *in, const uint8_t *colours) {
    for (size_t bit = 0; bit < (size_t)in->width * in->bits; bit += in->bits, out += 4)
        memcpy(out, colours + 4 * (line[bit / 8] >> (8 - in->bits - bit % 8) & ((1 << in->bits) - 1)), 4);
}

uint8_t *bitmap_read(const bitmap *in, const char *format, failure *why) {
    const size_t stride = bitmap_stride(in->width, in->bits);
    if (in->pixels.size < stride * (in->height - 1) + (in->width * in->bits + 7) / 8) {
        fail_cut(why, format);
        return NULL;
    }
    uint8_t *pixels = pixels_allocate((size_t)4 * in->width * in->height), colours[4 * 256];
    if (!pixels) {
        fail_out_of_memory(why);
        return NULL;
    }
    bit_field fields[4];
    for (int c = 0; c < 4; c++) prepare_field(&fields[c], in->masks[c], c == 3 ? 255 : 0);
    for (size_t i = 0; i < sizeof colours; i++)
        colours[i] = i % 4 == 3 ? 255 : span_little(in->palette, i / 4 * in->colour_bytes + 2 - i % 4, 1);
    for (int64_t y = 0; y < in->height; y++) {
        const uint8_t *line = in->pixels.data + (in->top_first ? y : in->height - 1 - y) * stride;
        if (in->bits <= 8)
            read_indexed_line(pixels + 4 * y * in->width, line, in, colours);
        else
            read_masked_line(pixels + 4 * y * in->width, line, in, fields);
    }
    return pixels;
}
