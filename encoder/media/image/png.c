// PNG through stb_image. The chunks are walked here, for their checksums and the orientation.
#include "encoder/media/image/stb.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

enum { SIGNATURE_BYTES = 8, CHUNK_FRAME_BYTES = 12 }; // length and type before the data, the checksum after
enum { MAX_TEXT_BYTES = 1 << 18 };                    // of a text chunk that are searched for the orientation

typedef struct {
    span whole, data;
} chunk;

#define CHUNK_IS(self, type) SPAN_HAS((self).whole, 4, type)

// Takes the next chunk off `rest`. Fails if it is not all there.
static bool next_chunk(chunk *out, span *rest) {
    const size_t length = span_big(*rest, 0, 4);
    if (rest->size < CHUNK_FRAME_BYTES + length) return false;
    *out = (chunk){span_part(*rest, 0, CHUNK_FRAME_BYTES + length), span_part(*rest, 8, length)};
    *rest = span_from(*rest, out->whole.size);
    return true;
}

static span after_nul(span text) {
    const uint8_t *nul = text.size ? memchr(text.data, 0, text.size) : NULL;
    return span_from(text, nul ? (size_t)(nul - text.data) + 1 : text.size);
}

// Copies or inflates the start of a text chunk's text, and returns its size.
static size_t read_text(uint8_t out[MAX_TEXT_BYTES], chunk from) {
    span text = after_nul(from.data);
    const bool deflated = CHUNK_IS(from, "zTXt") || (CHUNK_IS(from, "iTXt") && span_big(text, 0, 1));
    if (CHUNK_IS(from, "zTXt")) text = span_from(text, 1);
    if (CHUNK_IS(from, "iTXt")) text = after_nul(after_nul(span_from(text, 2))); // past the language and translation
    if (!deflated) {
        text = span_part(text, 0, MAX_TEXT_BYTES);
        memcpy(out, text.data, text.size);
        return text.size;
    }
    uLongf size = MAX_TEXT_BYTES;
    uncompress(out, &size, text.data, text.size); // what it got before an error will do
    return size;
}

typedef struct {
    chunk exif, exif_text, xmp;
} metadata;

static bool read_orientation(int *out, const metadata *found, failure *why) {
    span exif = found->exif.data, xmp = {0};
    uint8_t *texts = NULL;
    if (found->exif_text.whole.size || found->xmp.whole.size) {
        texts = malloc((size_t)2 * MAX_TEXT_BYTES);
        if (!texts) return fail(why, "out of memory");
        uint8_t *second = texts + MAX_TEXT_BYTES;
        if (found->xmp.whole.size) xmp = (span){texts, read_text(texts, found->xmp)};
        if (found->exif_text.whole.size && !exif.size)
            exif = profile_from_text(second, read_text(second, found->exif_text));
    }
    *out = orientation_read(exif, xmp);
    free(texts);
    return true;
}

static bool recognise(span file) { return SPAN_HAS(file, 0, "\x89PNG"); }

static bool read_header(image_header *out, span file, failure *why) {
    span rest = span_from(file, SIGNATURE_BYTES);
    chunk next;
    if (rest.size && !SPAN_HAS(file, 4, "\r\n\x1a\n")) return fail_damaged(why, "PNG", "it was transferred as text");
    if (!next_chunk(&next, &rest)) return fail_cut(why, "PNG");
    if (CHUNK_IS(next, "CgBI")) return fail_unsupported(why, "Apple's CgBI variant of PNG");
    if (!CHUNK_IS(next, "IHDR")) return fail_damaged(why, "PNG", "it has no header");
    out->width = span_big(next.data, 0, 4);
    out->height = span_big(next.data, 4, 4);
    // stb_image holds the inflated lines and the pixels, and the passes of an interlaced file beside them.
    const int sample_bytes = span_big(next.data, 8, 1) == 16 ? 2 : 1, copies = span_big(next.data, 12, 1) ? 3 : 2;
    out->bytes_per_pixel = 4 * sample_bytes * copies;

    metadata found = {0};
    while (next_chunk(&next, &rest) && !CHUNK_IS(next, "IEND")) {
        if (CHUNK_IS(next, "eXIf")) found.exif = next;
        if (!CHUNK_IS(next, "tEXt") && !CHUNK_IS(next, "zTXt") && !CHUNK_IS(next, "iTXt")) continue;
        if (SPAN_HAS(next.data, 0, "XML:com.adobe.xmp\0")) found.xmp = next;
        if (SPAN_HAS(next.data, 0, "Raw profile type exif\0")) found.exif_text = next;
    }
    return read_orientation(&out->orientation, &found, why);
}

static bool decode(painter *out, const image_source *source, failure *why) {
    const span file = source->file;
    span rest = span_from(file, SIGNATURE_BYTES);
    chunk next, palette = {0};
    do {
        if (!next_chunk(&next, &rest)) return fail_cut(why, "PNG");
        const size_t summed = 4 + next.data.size;
        if (crc32_z(0, next.whole.data + 4, summed) != span_big(next.whole, 4 + summed, 4))
            return fail_damaged(why, "PNG", "a chunk's CRC checksum is wrong");
        if (CHUNK_IS(next, "PLTE")) palette = next;
    } while (!CHUNK_IS(next, "IEND"));
    if (!palette.whole.size) return stb_paint(out, (span[]){file}, 1, source, "PNG", why);

    // stb_image leaves the colours past a short palette's end undefined, so it gets a full one.
    uint8_t full[CHUNK_FRAME_BYTES + 3 * 256] = "\0\0\3\0PLTE";
    const span colours = span_part(palette.data, 0, sizeof full - CHUNK_FRAME_BYTES);
    memcpy(full + 8, colours.data, colours.size);
    const size_t start = palette.whole.data - file.data;
    span parts[] = {span_part(file, 0, start), {full, sizeof full}, span_from(file, start + palette.whole.size)};
    return stb_paint(out, parts, 3, source, "PNG", why);
}

const decoder png_decoder = {"PNG", recognise, NULL, read_header, decode};
