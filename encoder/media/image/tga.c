// TGA, through ffmpeg.
#include "encoder/media/image/by_ffmpeg.h"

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

// There is no signature, so the header has to make sense.
static bool recognise(span file) {
    const tga in = parse(file);
    const uint32_t kind = in.kind & ~RUN_LENGTH;
    const bool has_palette = in.has_palette == 1 && in.colours && is_colour_depth(in.colour_bits);
    return file.size >= HEADER_BYTES && in.width && in.height && (has_palette || !in.has_palette) &&
           in.descriptor < 0x40 && (in.descriptor & 15) <= 8 &&
           (kind == COLOUR ? is_colour_depth(in.bits)
                           : in.bits == 8 && (kind == GRAY || (kind == PALETTE && has_palette)));
}

static bool read_header(image_source *source, failure *why) {
    const tga in = parse(source->file);
    const size_t start = HEADER_BYTES + in.id_bytes + in.has_palette * in.colours * ((in.colour_bits + 7) / 8);
    const size_t size = (size_t)in.width * in.height * ((in.bits + 7) / 8);
    // A run has at most 128 pixels.
    if (source->file.size < start + (in.kind & RUN_LENGTH ? size / 128 : size)) return fail_cut(why, "TGA");
    source->header = (image_header){in.width, in.height, UPRIGHT, .bytes_per_pixel = FFMPEG_BYTES_PER_PIXEL};
    return true;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    return ffmpeg_paint_image(out, source, "targa", "TGA", why);
}

const decoder tga_decoder = {"TGA", recognise, NULL, read_header, decode, NULL};
