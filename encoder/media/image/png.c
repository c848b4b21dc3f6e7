// PNG through libpng. The chunks are walked here too: for the orientation, and so that only those that make the pixels
// have to be sound.
#include "encoder/media/image/cgbi.h"

#include <endian.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

static bool recognise(span file) { return SPAN_HAS(file, 0, "\x89PNG"); }

#if __has_include(<png.h>)
#include <png.h>

// clang-format off
#define FUNCTIONS(X) \
    X(png_create_read_struct) X(png_create_info_struct) X(png_destroy_read_struct) X(png_get_error_ptr) \
    X(png_set_read_fn) X(png_set_crc_action) X(png_read_info) X(png_read_update_info) X(png_read_row) \
    X(png_set_expand) X(png_set_gray_to_rgb) X(png_set_swap) X(png_set_interlace_handling) X(png_get_channels) \
    X(png_get_rowbytes)
// clang-format on

static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static optional_library library = {"reading PNG", "libpng-dev", "libpng16.so.16", FUNCTIONS(LIBRARY_NAME),
                                   .pointers = &api};

enum { MAGIC_BYTES = 8, CHUNK_FRAME_BYTES = 12 }; // length and type before the data, the checksum after
enum { MAX_TEXT_BYTES = 1 << 18 };                // of a text chunk that are searched for the orientation

typedef struct {
    span whole, data;
} chunk;

#define CHUNK_IS(self, type) SPAN_HAS((self).whole, 4, type)

// Takes the next chunk off `rest`. Fails if more than its checksum is missing.
static bool next_chunk(chunk *out, span *rest) {
    const size_t length = span_big(*rest, 0, 4);
    if (rest->size < 8 + length) return false;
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
        if (!texts) return fail_out_of_memory(why);
        uint8_t *second = texts + MAX_TEXT_BYTES;
        if (found->xmp.whole.size) xmp = (span){texts, read_text(texts, found->xmp)};
        if (found->exif_text.whole.size && !exif.size)
            exif = profile_from_text(second, read_text(second, found->exif_text));
    }
    *out = orientation_read(exif, xmp);
    free(texts);
    return true;
}

// The header chunk, and what follows it.
static bool find_header(chunk *out, span *rest, span file, failure *why) {
    *rest = span_from(file, MAGIC_BYTES);
    if (rest->size && !SPAN_HAS(file, 4, "\r\n\x1a\n")) return fail_damaged(why, "PNG", "it was transferred as text");
    if (!next_chunk(out, rest) || (CHUNK_IS(*out, "CgBI") && !next_chunk(out, rest))) return fail_cut(why, "PNG");
    return CHUNK_IS(*out, "IHDR") || fail_damaged(why, "PNG", "it has no header");
}

static bool is_cgbi(span file) { return SPAN_HAS(file, MAGIC_BYTES + 4, "CgBI"); }

static bool read_header(image_source *source, failure *why) {
    image_header *out = &source->header;
    span rest;
    chunk next = {0};
    if (!find_header(&next, &rest, source->file, why)) return false;
    out->width = span_big(next.data, 0, 4);
    out->height = span_big(next.data, 4, 4);
    out->deep = span_big(next.data, 8, 1) == 16;
    out->bytes_per_pixel = is_cgbi(source->file) ? 12 : out->deep ? 8 : 4;
    if (is_cgbi(source->file) && !SPAN_HAS(next.data, 8, "\10\2") && !SPAN_HAS(next.data, 8, "\10\6"))
        return fail_unsupported(why, "a CgBI PNG that is not 8-bit RGB");

    metadata found = {0};
    while (next_chunk(&next, &rest) && !CHUNK_IS(next, "IEND")) {
        if (CHUNK_IS(next, "eXIf")) found.exif = next;
        if (!CHUNK_IS(next, "tEXt") && !CHUNK_IS(next, "zTXt") && !CHUNK_IS(next, "iTXt")) continue;
        if (SPAN_HAS(next.data, 0, "XML:com.adobe.xmp\0")) found.xmp = next;
        if (SPAN_HAS(next.data, 0, "Raw profile type exif\0")) found.exif_text = next;
    }
    return read_orientation(&out->orientation, &found, why);
}

static bool makes_pixels(chunk self) {
    return CHUNK_IS(self, "IHDR") || CHUNK_IS(self, "PLTE") || CHUNK_IS(self, "tRNS") || CHUNK_IS(self, "IDAT");
}

// Whether what there is of its checksum is right, if the chunk is taken to be of this type.
static bool checksum_holds(chunk self, const void *type) {
    const uint32_t sum = crc32_z(crc32_z(0, type, 4), self.data.data, self.data.size);
    const span stated = span_from(self.whole, 8 + self.data.size);
    return span_big(stated, 0, stated.size) == (uint64_t)sum >> 8 * (4 - stated.size);
}

// Checks the chunks that make pixels, and that an animation has all its frames. Finds the significant bits, or 0.
static bool check_chunks(uint32_t *significant_bits, span file, failure *why) {
    span rest = span_from(file, MAGIC_BYTES);
    int64_t missing_frames = 0;
    chunk next, last = {0};
    for (; next_chunk(&next, &rest) && !CHUNK_IS(next, "IEND"); last = next) {
        const bool is_sound = makes_pixels(next) ? checksum_holds(next, next.whole.data + 4)
                                                 : next.data.size > 256 || !checksum_holds(next, "tRNS");
        if (!is_sound) return fail_damaged(why, "PNG", "a chunk's CRC checksum is wrong");
        if (CHUNK_IS(next, "sBIT")) *significant_bits = span_big(next.data, 0, 1);
        if (CHUNK_IS(next, "acTL")) missing_frames = span_big(next.data, 0, 4);
        missing_frames -= CHUNK_IS(next, "fcTL");
    }
    const bool has_end = last.whole.size && CHUNK_IS(next, "IEND");
    const bool lacks_frames = missing_frames > 0 || CHUNK_IS(last, "fcTL") || SPAN_HAS(rest, 4, "fdAT");
    return has_end || !lacks_frames || fail_cut(why, "PNG");
}

typedef struct {
    png_structp png;
    png_infop info;
    span unread, rest; // of the present chunk, and after it
    size_t missing;    // bytes of its checksum
    uint8_t *pixels;
    uint32_t significant_bits;
    jmp_buf on_failure;
    failure *why;
} reader;

static void on_error(png_structp png, const char *message) {
    reader *self = api.png_get_error_ptr(png);
    if (!message)
        fail_cut(self->why, "PNG");
    else if (strcasestr(message, "memory"))
        fail_out_of_memory(self->why);
    else
        fail_damaged(self->why, "PNG", message);
    longjmp(self->on_failure, 1);
}

static void on_warning(png_structp png, const char *message) {
    (void)png;
    (void)message;
}

// libpng reads within one chunk at a time. It is spared the side chunks, of which it would refuse a broken one.
static void read_bytes(png_structp png, uint8_t *out, size_t size) {
    reader *self = api.png_get_error_ptr(png);
    for (chunk next; !self->unread.size && !self->missing && next_chunk(&next, &self->rest);) {
        if (!makes_pixels(next)) continue;
        self->unread = next.whole;
        self->missing = CHUNK_FRAME_BYTES + next.data.size - next.whole.size;
    }
    const span part = span_part(self->unread, 0, size);
    if (size > part.size + self->missing) on_error(png, NULL);
    memset(mempcpy(out, part.data, part.size), 0, size - part.size);
    self->missing -= size - part.size;
    self->unread = span_from(self->unread, size);
}

// Returns the number of passes.
static int start_reading(reader *self, bool deep) {
    api.png_set_read_fn(self->png, self, read_bytes);
    api.png_set_crc_action(self->png, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
    api.png_read_info(self->png, self->info);
    api.png_set_expand(self->png);
    if (BYTE_ORDER == LITTLE_ENDIAN) api.png_set_swap(self->png);
    if (!deep) api.png_set_gray_to_rgb(self->png);
    const int passes = api.png_set_interlace_handling(self->png);
    api.png_read_update_info(self->png, self->info);
    return passes;
}

static bool paint(painter *out, reader *self, const image_source *source) {
    const image_header *header = &source->header;
    const int passes = start_reading(self, header->deep);
    const int width = (int)header->width, height = (int)header->height;
    const int channels = api.png_get_channels(self->png, self->info);
    if (passes == 1 && channels == 3 && !header->deep) {
        for (band next; painter_next(out, &next);)
            for (int y = 0; y < next.lines; y++) api.png_read_row(self->png, next.pixels + y * next.stride, NULL);
        return true;
    }
    const size_t stride = api.png_get_rowbytes(self->png, self->info);
    self->pixels = pixels_allocate(stride * height);
    if (!self->pixels) return fail_out_of_memory(self->why);
    for (int line = 0; line < passes * height; line++)
        api.png_read_row(self->png, self->pixels + line % height * stride, NULL);

    // The standard has fewer bits scaled up to 16, but some cameras' programs store them as they are.
    const double stated = self->significant_bits < 16 ? (1 << self->significant_bits) - 1 : 0;
    const deep_picture deep = {self->pixels, SAMPLE_U16,        width,      height,
                               channels,     channels % 2 == 0, UINT16_MAX, .stated = {0, stated}};
    if (header->deep && !levels_apply(&deep, &source->options->levels, self->why)) return false;
    picture_paint(out, &(picture){self->pixels, (size_t)channels * width, width, height, channels}, source->options);
    return true;
}

// libpng's errors come back here from anywhere inside.
static bool run(painter *out, reader *self, const image_source *source) {
    if (setjmp(self->on_failure)) return false;
    self->png = api.png_create_read_struct(PNG_LIBPNG_VER_STRING, self, on_error, on_warning);
    self->info = api.png_create_info_struct(self->png);
    return self->info ? paint(out, self, source) : fail_out_of_memory(self->why);
}

static bool decode(painter *out, const image_source *source, failure *why) {
    const span file = source->file;
    reader self = {.unread = span_part(file, 0, MAGIC_BYTES), .rest = span_from(file, MAGIC_BYTES), .why = why};
    if (!check_chunks(&self.significant_bits, file, why)) return false;
    if (is_cgbi(file)) return cgbi_decode(out, source, why);
    const bool painted = run(out, &self, source);
    api.png_destroy_read_struct(&self.png, &self.info, NULL);
    free(self.pixels);
    return painted;
}

static span after_end(span file) {
    span rest = span_from(file, MAGIC_BYTES);
    for (chunk next; next_chunk(&next, &rest) && !CHUNK_IS(next, "IEND");) continue;
    return rest;
}

const decoder png_decoder = {"PNG", recognise, &library, read_header, decode, after_end};
#else
static optional_library library = {"reading PNG", .package = "libpng-dev"};
const decoder png_decoder = {"PNG", recognise, .library = &library};
#endif
