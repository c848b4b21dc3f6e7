// The first frame of a GIF, through stb_image. That is given the frame alone, with a palette that shows the indices:
// by itself it loses the colour of transparent pixels, and fills in what a damaged frame lacks.
#include "encoder/media/image/stb.h"

#include <stdlib.h>

enum { SCREEN_BYTES = 13, DESCRIPTOR_BYTES = 10 };
enum { EXTENSION = 0x21, FRAME = 0x2c, TRAILER = 0x3b, HAS_PALETTE = 0x80, INTERLACED = 0x40 };

typedef struct {
    span descriptor, palette, codes;
    int left, top, width, height;
    int transparent; // an index, or -1
} frame;

static size_t palette_bytes(uint32_t flags) { return flags & HAS_PALETTE ? (size_t)6 << (flags & 7) : 0; }

static span after_sub_blocks(span rest) {
    while (rest.size && rest.data[0]) rest = span_from(rest, 1 + rest.data[0]);
    return span_from(rest, 1);
}

// Takes a frame off `rest`. Its palette replaces out->palette, if it has one.
static void take_frame(frame *out, span *rest) {
    out->descriptor = span_part(*rest, 0, DESCRIPTOR_BYTES);
    out->left = (int)span_little(*rest, 1, 2), out->top = (int)span_little(*rest, 3, 2);
    out->width = (int)span_little(*rest, 5, 2), out->height = (int)span_little(*rest, 7, 2);
    const size_t colours = palette_bytes(span_little(*rest, 9, 1));
    if (colours) out->palette = span_part(*rest, DESCRIPTOR_BYTES, colours);
    out->codes = span_from(*rest, DESCRIPTOR_BYTES + colours);
    *rest = after_sub_blocks(span_from(out->codes, 1));
}

// Walks up to the trailer, so that an animation that is cut after its first frame is refused too.
static bool find_first_frame(frame *out, span file, failure *why) {
    const size_t colours = palette_bytes(span_little(file, 10, 1));
    *out = (frame){.palette = span_part(file, SCREEN_BYTES, colours), .transparent = -1};
    frame later, *next = out;
    for (span rest = span_from(file, SCREEN_BYTES + colours); rest.size;) {
        if (rest.data[0] == TRAILER) return next != out || fail_damaged(why, "GIF", "it has no frame");
        if (rest.data[0] == FRAME) {
            take_frame(next, &rest);
            next = &later;
        } else if (rest.data[0] == EXTENSION) {
            if (SPAN_HAS(rest, 1, "\xf9\4") && span_little(rest, 3, 1) & 1)
                next->transparent = (int)span_little(rest, 6, 1);
            rest = after_sub_blocks(span_from(rest, 2));
        } else if (rest.data[0] == 0) { // some encoders end a block twice
            rest = span_from(rest, 1);
        } else {
            return fail_damaged(why, "GIF", "a block is of no known kind");
        }
    }
    return fail_cut(why, "GIF");
}

// RGBA in which red is the index, and alpha tells whether the codes reached the pixel.
static bool decode_indices(picture *out, const frame *in, failure *why) {
    uint8_t head[SCREEN_BYTES + 3 * 256 + DESCRIPTOR_BYTES] = "GIF89a",
                                          *descriptor = head + sizeof head - DESCRIPTOR_BYTES;
    memcpy(head + 6, in->descriptor.data + 5, 4);
    head[10] = HAS_PALETTE | 7;
    for (int i = 0; i < 256; i++) head[SCREEN_BYTES + 3 * i] = i;
    descriptor[0] = FRAME;
    memcpy(descriptor + 5, in->descriptor.data + 5, 4);
    descriptor[9] = in->descriptor.data[9] & INTERLACED;
    span parts[] = {{head, sizeof head}, in->codes};
    return stb_decode(out, parts, 2, &(image_header){in->width, in->height, UPRIGHT, 4}, "GIF", why);
}

// As in Pillow, the screen around the frame is transparent if a colour is, and otherwise colour 0.
static bool colour_in(uint8_t *out, const picture *screen, const picture *indices, const frame *in, failure *why) {
    uint8_t colours[256][4];
    for (int i = 0; i < 256; i++) {
        for (int c = 0; c < 3; c++)
            colours[i][c] = in->palette.size ? span_little(in->palette, 3 * i + c, 1) : (unsigned)i;
        colours[i][3] = i == in->transparent ? 0 : 255;
    }
    for (size_t i = 0; i < (size_t)screen->width * screen->height; i++)
        memcpy(out + 4 * i, colours[in->transparent < 0 ? 0 : in->transparent], 4);
    const uint8_t *index = indices->pixels;
    for (int y = in->top; y < in->top + in->height; y++)
        for (size_t x = in->left; x < (size_t)in->left + in->width; x++, index += 4) {
            if (!index[3]) return fail_damaged(why, "GIF", "its first frame is cut short");
            memcpy(out + y * screen->stride + 4 * x, colours[index[0]], 4);
        }
    return true;
}

static bool recognise(span file) { return SPAN_HAS(file, 0, "GIF87a") || SPAN_HAS(file, 0, "GIF89a"); }

static bool read_header(image_header *out, span file, failure *why) {
    frame first;
    if (!find_first_frame(&first, file, why)) return false;
    if (!first.width || !first.height) return fail_damaged(why, "GIF", "its first frame is empty");
    // stb_image keeps 9 bytes a pixel. The screen grows to hold the frame.
    *out = (image_header){span_little(file, 6, 2), span_little(file, 8, 2), UPRIGHT, 9};
    if (out->width < first.left + first.width) out->width = first.left + first.width;
    if (out->height < first.top + first.height) out->height = first.top + first.height;
    return true;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    frame first;
    picture indices = {0};
    if (!find_first_frame(&first, source->file, why) || !decode_indices(&indices, &first, why)) return false;
    const int width = (int)source->header.width, height = (int)source->header.height;
    uint8_t *pixels = pixels_allocate((size_t)4 * width * height);
    const picture screen = {pixels, (size_t)4 * width, width, height, 4};
    const bool coloured = pixels ? colour_in(pixels, &screen, &indices, &first, why) : fail(why, "out of memory");
    if (coloured) picture_paint(out, &screen, source->options);
    free((void *)indices.pixels);
    free(pixels);
    return coloured;
}

const decoder gif_decoder = {"GIF", recognise, NULL, read_header, decode};
