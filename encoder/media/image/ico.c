// The largest picture of an icon or a cursor. Each is a PNG, or a bitmap followed by a mask of one bit a pixel.
#include "encoder/media/image/bitmap.h"

#include <stdlib.h>
#include <sys/param.h>

enum { HEADER_BYTES = 6, ENTRY_BYTES = 16 };

static size_t count_entries(span file) { return span_little(file, 4, 2); }
static span entry_at(span file, size_t index) {
    return span_part(file, HEADER_BYTES + index * ENTRY_BYTES, ENTRY_BYTES);
}
static size_t entry_end(span entry) { return (size_t)span_little(entry, 12, 4) + span_little(entry, 8, 4); }

// The signature is weak, so the first picture must also lie after the list, and near it.
static bool recognise(span file) {
    const size_t start = span_little(entry_at(file, 0), 12, 4);
    return (SPAN_HAS(file, 0, "\0\0\1\0") || SPAN_HAS(file, 0, "\0\0\2\0")) && count_entries(file) &&
           count_entries(file) < 256 && start >= HEADER_BYTES + count_entries(file) * ENTRY_BYTES && start < 1 << 24;
}

// By area, and then by depth. The list says neither of a large picture or a cursor.
static uint64_t merit(span content) {
    if (png_decoder.recognise(content)) return (uint64_t)span_big(content, 18, 2) * span_big(content, 22, 2) << 16 | 32;
    return (uint64_t)span_little(content, 4, 2) * (span_little(content, 8, 2) / 2) << 16 | span_little(content, 14, 2);
}

static bool find_largest(span *out, span file, failure *why) {
    *out = span_part(file, 0, 0);
    for (size_t i = 0; i < count_entries(file); i++) {
        const span entry = entry_at(file, i);
        if (entry.size < ENTRY_BYTES || entry_end(entry) > file.size) return fail_cut(why, "ICO");
        const span content = span_from(file, span_little(entry, 12, 4));
        if (merit(content) > merit(*out)) *out = content;
    }
    return true;
}

static bool parse_bitmap(bitmap *out, span content, failure *why) {
    if (!bitmap_is_header_size(span_little(content, 0, 4))) return fail_damaged(why, "ICO", "it holds no picture");
    if (!bitmap_parse(out, content, 0, "ICO", why)) return false;
    out->height /= 2; // it counts the mask
    if (out->bits == 32) out->masks[3] = 0xff000000;
    return out->coding == BITMAP_BARE || fail_unsupported(why, "an icon with a compressed bitmap");
}

static bool read_header(image_source *source, failure *why) {
    image_source inner = {0};
    bitmap in = {0};
    if (!find_largest(&inner.file, source->file, why)) return false;
    const bool is_png = png_decoder.recognise(inner.file);
    const bool read = is_png ? decoder_read_header(&png_decoder, &inner, why) : parse_bitmap(&in, inner.file, why);
    source->header = is_png ? inner.header : (image_header){in.width, in.height, UPRIGHT, .bytes_per_pixel = 4};
    return read;
}

// It counts only where the pixels have no alpha of their own.
static void apply_mask(uint8_t *pixels, const bitmap *in) {
    const size_t count = in->width * in->height;
    for (size_t i = 0; in->bits == 32 && i < count; i++)
        if (pixels[4 * i + 3]) return;
    const span mask = span_from(in->pixels, bitmap_stride(in->width, in->bits) * in->height);
    for (size_t i = 0; i < count; i++) {
        const size_t x = i % in->width, line = in->top_first ? i / in->width : in->height - 1 - i / in->width;
        pixels[4 * i + 3] = span_big(mask, line * bitmap_stride(in->width, 1) + x / 8, 1) << x % 8 & 0x80 ? 0 : 255;
    }
}

static bool decode(painter *out, const image_source *source, failure *why) {
    image_source inner = *source;
    bitmap in = {0};
    if (!find_largest(&inner.file, source->file, why)) return false;
    if (png_decoder.recognise(inner.file)) return png_decoder.decode(out, &inner, why);
    uint8_t *pixels = parse_bitmap(&in, inner.file, why) ? bitmap_read(&in, "ICO", why) : NULL;
    if (!pixels) return false;
    apply_mask(pixels, &in);
    picture_paint(out, &(picture){pixels, 4 * in.width, (int)in.width, (int)in.height, 4}, source->options);
    free(pixels);
    return true;
}

static span after_end(span file) {
    size_t end = HEADER_BYTES;
    for (size_t i = 0; i < count_entries(file); i++) end = MAX(end, entry_end(entry_at(file, i)));
    return span_from(file, end);
}

const decoder ico_decoder = {"ICO", recognise, NULL, read_header, decode, after_end};
