// WebP through libwebp: a still image, or the first frame of an animation on its transparent canvas.
#include "encoder/media/image/decoder.h"

#include <stdlib.h>

static bool recognise(span file) { return SPAN_HAS(file, 0, "RIFF") && SPAN_HAS(file, 8, "WEBP"); }

#if __has_include(<webp/demux.h>)
#include <webp/demux.h>

#define FUNCTIONS(X)                                                                                                   \
    X(WebPDemuxInternal)                                                                                               \
    X(WebPDemuxDelete)                                                                                                 \
    X(WebPDemuxGetI)                                                                                                   \
    X(WebPDemuxGetChunk)                                                                                               \
    X(WebPDemuxGetFrame)                                                                                               \
    X(WebPDecodeRGBAInto)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;

static optional_library library = {"reading WebP", "libwebp-dev", "libwebpdemux.so.2", FUNCTIONS(LIBRARY_NAME),
                                   .pointers = &api};

// A still image may be cut in the metadata that follows its pixels.
static WebPDemuxer *open_container(span file, failure *why) {
    const bool is_cut = file.size - 8 < span_little(file, 4, 4);
    WebPDemuxer *container =
        api.WebPDemuxInternal(&(WebPData){file.data, file.size}, is_cut, NULL, WEBP_DEMUX_ABI_VERSION);
    WebPIterator frame;
    if (container && (!is_cut || (!(api.WebPDemuxGetI(container, WEBP_FF_FORMAT_FLAGS) & ANIMATION_FLAG) &&
                                  api.WebPDemuxGetFrame(container, 1, &frame) && frame.complete)))
        return container;
    api.WebPDemuxDelete(container);
    if (is_cut)
        fail_cut(why, "WebP");
    else
        fail_damaged(why, "WebP", "its chunks are not valid");
    return NULL;
}

static span find_chunk(const WebPDemuxer *container, const char *type) {
    WebPChunkIterator found;
    return api.WebPDemuxGetChunk(container, type, 1, &found) ? (span){found.chunk.bytes, found.chunk.size} : (span){0};
}

static bool read_header(image_source *source, failure *why) {
    image_header *out = &source->header;
    WebPDemuxer *container = open_container(source->file, why);
    if (!container) return false;
    out->width = api.WebPDemuxGetI(container, WEBP_FF_CANVAS_WIDTH);
    out->height = api.WebPDemuxGetI(container, WEBP_FF_CANVAS_HEIGHT);
    out->orientation = orientation_read(find_chunk(container, "EXIF"), find_chunk(container, "XMP "));
    out->bytes_per_pixel = 9; // the lossless decoder keeps a copy of its own
    api.WebPDemuxDelete(container);
    return true;
}

// The colours' coded data, without its chunk's header, which would state its length. Only alpha may come before it.
static span bitstream_of(span chunks) {
    while (chunks.size && !SPAN_HAS(chunks, 0, "VP8"))
        chunks = span_from(chunks, 8 + ((size_t)span_little(chunks, 4, 4) + 1) / 2 * 2);
    return span_part(chunks, 8, span_little(chunks, 4, 4));
}

// An unfinished download ends in zeros, but so does flat colour. Only the download has zeros that it can do without.
static bool has_unused_zeros(span coded, uint8_t *pixels, size_t size, int stride) {
    static const char zeros[32]; // longer than any padding that an encoder might leave
    return coded.size > sizeof zeros && span_matches(coded, coded.size - sizeof zeros, zeros, sizeof zeros) &&
           api.WebPDecodeRGBAInto(coded.data, coded.size - sizeof zeros, pixels, size, stride);
}

static bool decode_frame(uint8_t *pixels, size_t size, int stride, span chunks, failure *why) {
    if (has_unused_zeros(bitstream_of(chunks), pixels, size, stride))
        return fail_damaged(why, "WebP", "its end is all zeros");
    return api.WebPDecodeRGBAInto(chunks.data, chunks.size, pixels, size, stride) ||
           fail_damaged(why, "WebP", "its pixels cannot be decoded");
}

static bool paint_first_frame(painter *out, const WebPDemuxer *container, const image_source *source, failure *why) {
    const int width = (int)source->header.width, height = (int)source->header.height;
    WebPIterator frame;
    if (!api.WebPDemuxGetFrame(container, 1, &frame)) return fail_damaged(why, "WebP", "it has no frame");
    const size_t stride = (size_t)4 * width, size = stride * height;
    const size_t corner = frame.y_offset * stride + (size_t)4 * frame.x_offset;
    uint8_t *pixels = pixels_allocate(size);
    if (!pixels) return fail_out_of_memory(why);
    if (frame.width < width || frame.height < height) memset(pixels, 0, size);

    const span chunks = {frame.fragment.bytes, frame.fragment.size};
    const bool decoded = decode_frame(pixels + corner, size - corner, (int)stride, chunks, why);
    if (decoded) picture_paint(out, &(picture){pixels, stride, width, height, 4}, source->options);
    free(pixels);
    return decoded;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    WebPDemuxer *container = open_container(source->file, why);
    if (!container) return false;
    const bool painted = paint_first_frame(out, container, source, why);
    api.WebPDemuxDelete(container);
    return painted;
}

static span after_end(span file) { return span_from(file, (size_t)8 + span_little(file, 4, 4)); }

const decoder webp_decoder = {"WebP", recognise, &library, read_header, decode, after_end};
#else
static optional_library library = {"reading WebP", .package = "libwebp-dev"};
const decoder webp_decoder = {"WebP", recognise, .library = &library};
#endif
