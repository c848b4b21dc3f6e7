// TGA, through ffmpeg.
#include "encoder/media/image/by_ffmpeg.h"

#include <stdlib.h>

enum { HEADER_BYTES = 18 };
enum { PALETTE = 1, COLOUR, GRAY, RUN_LENGTH = 8 };

typedef struct {
    uint32_t id_bytes, has_palette, kind, colours, colour_bits, width, height, bits, descriptor;
} tga;

static tga parse(span file) {
    return (tga){span_little(file, 0, 1),  span_little(file, 1, 1),  span_little(file, 2, 1),
                 span_little(file, 5, 2),  span_little(file, 7, 1),  span_little(file, 12, 2),
                 span_little(file, 14, 2), span_little(file, 16, 1), span_little(file, 17, 1)};
}

static bool is_colour_depth(uint32_t bits) { return bits == 15 || bits == 16 || bits == 24 || bits == 32; }

static bool is_gray_with_alpha(const tga *in) { return (in->kind & ~RUN_LENGTH) == GRAY && in->bits == 16; }

// There is no signature, so the header has to make sense.
static bool recognise(span file) {
    const tga in = parse(file);
    const uint32_t kind = in.kind & ~RUN_LENGTH;
    const bool has_palette = in.has_palette == 1 && in.colours && is_colour_depth(in.colour_bits);
    return file.size >= HEADER_BYTES && in.width && in.height && (has_palette || !in.has_palette) &&
           in.descriptor < 0x40 && (in.descriptor & 15) <= 8 &&
           (kind == COLOUR
                ? is_colour_depth(in.bits)
                : is_gray_with_alpha(&in) || (in.bits == 8 && (kind == GRAY || (kind == PALETTE && has_palette))));
}

// ffmpeg does not notice if the last few are missing. A run's first byte has its length, and whether one pixel fills
// it.
static bool has_all_pixels(span file) {
    const tga in = parse(file);
    const size_t pixels = (size_t)in.width * in.height, pixel_bytes = (in.bits + 7) / 8;
    size_t end = HEADER_BYTES + in.id_bytes + in.has_palette * in.colours * ((in.colour_bits + 7) / 8), found = 0;
    if (!(in.kind & RUN_LENGTH)) return end + pixels * pixel_bytes <= file.size;
    while (found < pixels && end < file.size) {
        const size_t length = (file.data[end] & 0x7f) + 1;
        end += 1 + pixel_bytes * (file.data[end] & 0x80 ? 1 : length);
        found += length;
    }
    return found >= pixels && end <= file.size;
}

static bool read_header(image_source *source, failure *why) {
    const tga in = parse(source->file);
    if (!has_all_pixels(source->file)) return fail_cut(why, "TGA");
    source->header = (image_header){in.width, in.height, UPRIGHT, .bytes_per_pixel = FFMPEG_BYTES_PER_PIXEL};
    return true;
}

// ffmpeg takes any 16 bits for colours, and leaves them as they are if it is asked for those.
static bool paint_gray_with_alpha(painter *out, const image_source *source, failure *why) {
    uint8_t *pixels = ffmpeg_decode_image(source, "targa", (ffmpeg_pixels){"rgb555le", 2}, "TGA", why);
    if (!pixels) return false;
    const int width = (int)source->header.width, height = (int)source->header.height;
    picture_paint(out, &(picture){pixels, (size_t)2 * width, width, height, 2}, source->options);
    free(pixels);
    return true;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    const tga in = parse(source->file);
    if (is_gray_with_alpha(&in)) return paint_gray_with_alpha(out, source, why);
    return ffmpeg_paint_image(out, source, "targa", "TGA", why);
}

const decoder tga_decoder = {"TGA", recognise, NULL, read_header, decode, NULL};
