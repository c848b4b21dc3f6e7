// The first page of a TIFF, through libtiff. Gray, RGB and CMYK are read sample by sample, because libtiff's own
// conversion multiplies alpha in and rounds 16 bits differently; it serves for the other kinds.
#include "encoder/media/image/decoder.h"
#include "encoder/media/image/optional.h"

#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

static bool recognise(span file) {
    return SPAN_HAS(file, 0, "II*\0") || SPAN_HAS(file, 0, "MM\0*") || SPAN_HAS(file, 0, "II+\0") ||
           SPAN_HAS(file, 0, "MM\0+");
}

#if __has_include(<tiffio.h>)
#include <tiffio.h>
#endif

#if TIFFLIB_VERSION >= 20221213 // 4.5, which reports errors by file
#define FUNCTIONS(X)                                                                                                   \
    X(TIFFOpenOptionsAlloc)                                                                                            \
    X(TIFFOpenOptionsFree)                                                                                             \
    X(TIFFOpenOptionsSetErrorHandlerExtR)                                                                              \
    X(TIFFOpenOptionsSetWarningHandlerExtR)                                                                            \
    X(TIFFClientOpenExt)                                                                                               \
    X(TIFFClose)                                                                                                       \
    X(TIFFGetField)                                                                                                    \
    X(TIFFGetFieldDefaulted)                                                                                           \
    X(TIFFIsCODECConfigured)                                                                                           \
    X(TIFFIsTiled)                                                                                                     \
    X(TIFFNumberOfStrips)                                                                                              \
    X(TIFFNumberOfTiles)                                                                                               \
    X(TIFFGetStrileOffset)                                                                                             \
    X(TIFFGetStrileByteCount)                                                                                          \
    X(TIFFReadDirectory)                                                                                               \
    X(TIFFReadEncodedStrip)                                                                                            \
    X(TIFFReadEncodedTile)                                                                                             \
    X(TIFFRGBAImageOK)                                                                                                 \
    X(TIFFReadRGBAImageOriented)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;

static bool load(failure *why) {
    static optional_library library = {"TIFF", "libtiff-dev", "libtiff.so.6", FUNCTIONS(LIBRARY_NAME),
                                       .pointers = &api};
    return optional_load(&library, why);
}

enum { MAX_SAMPLES = 8, MAX_TILE_OVERHANG = 4096 };

typedef struct {
    TIFF *tiff;
    span file;
    size_t position;
    bool ran_out;
    char damage[256]; // libtiff's first complaint

    uint32_t width, height, block_width, block_height; // a block is a strip or a tile
    uint16_t bits, samples, photometric, orientation;
    bool planar, alpha, premultiplied;
    int colours; // 1, 3 or 4 if the samples are read here, otherwise 0
} reader;

static tmsize_t read_bytes(thandle_t handle, void *out, tmsize_t size) {
    reader *self = handle;
    const span next = span_part(self->file, self->position, size);
    memcpy(out, next.data, next.size);
    self->position += next.size;
    self->ran_out |= next.size < (size_t)size;
    return (tmsize_t)next.size;
}

static toff_t file_size(thandle_t handle) { return ((reader *)handle)->file.size; }

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    reader *self = handle;
    return self->position = offset + (whence == SEEK_CUR ? self->position : whence == SEEK_END ? self->file.size : 0);
}

static int close_nothing(thandle_t handle) { return (void)handle, 0; }

static int on_error(TIFF *tiff, void *handle, const char *module, const char *format, va_list arguments) {
    reader *self = handle;
    (void)tiff, (void)module;
    if (!*self->damage) vsnprintf(self->damage, sizeof self->damage, format, arguments);
    return 1;
}

// The codecs only warn of lost data. OpenCV wrote alpha without declaring it, which draws a warning too.
static int on_warning(TIFF *tiff, void *handle, const char *module, const char *format, va_list arguments) {
    if (strstr(format, "Defining non-color channels as ExtraSamples")) ((reader *)handle)->alpha = true;
    const bool lossy = module && (strcmp(module, "JPEGLib") == 0 || strncmp(module, "Fax", 3) == 0 ||
                                  strcmp(module, "PackBitsDecode") == 0);
    return lossy ? on_error(tiff, handle, module, format, arguments) : 1;
}

static bool fail_reading(const reader *self, failure *why) {
    if (self->ran_out) return fail_cut(why, "TIFF");
    return fail_damaged(why, "TIFF", *self->damage ? self->damage : "it cannot be decoded");
}

static uint16_t short_field(const reader *self, uint32_t tag) {
    uint16_t value = 0;
    api.TIFFGetFieldDefaulted(self->tiff, tag, &value);
    return value;
}

static uint32_t long_field(const reader *self, uint32_t tag) {
    uint32_t value = 0;
    api.TIFFGetFieldDefaulted(self->tiff, tag, &value);
    return value;
}

static int count_colours(const reader *self) {
    if (self->bits != 8 && self->bits != 16) return 0;
    switch (self->photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK: return 1;
    case PHOTOMETRIC_RGB: return self->samples >= 3 ? 3 : 0;
    case PHOTOMETRIC_SEPARATED: return self->samples >= 4 && short_field(self, TIFFTAG_INKSET) == INKSET_CMYK ? 4 : 0;
    default: return 0;
    }
}

static void read_fields(reader *self) {
    const bool tiled = api.TIFFIsTiled(self->tiff);
    self->width = long_field(self, TIFFTAG_IMAGEWIDTH);
    self->height = long_field(self, TIFFTAG_IMAGELENGTH);
    self->block_width = tiled ? long_field(self, TIFFTAG_TILEWIDTH) : self->width;
    self->block_height = long_field(self, tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP);
    if (!tiled && self->block_height > self->height) self->block_height = self->height;
    self->bits = short_field(self, TIFFTAG_BITSPERSAMPLE);
    self->samples = short_field(self, TIFFTAG_SAMPLESPERPIXEL);
    self->planar = short_field(self, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    if (!api.TIFFGetField(self->tiff, TIFFTAG_PHOTOMETRIC, &self->photometric)) self->photometric = UINT16_MAX;
    api.TIFFGetField(self->tiff, TIFFTAG_ORIENTATION, &self->orientation);
    self->colours = count_colours(self);

    uint16_t extras = 0, *kinds = NULL;
    api.TIFFGetField(self->tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    self->premultiplied = extras && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    self->alpha = extras && self->samples > self->colours && (self->alpha || kinds[0] != EXTRASAMPLE_UNSPECIFIED);
}

static bool is_supported(const reader *self, failure *why) {
    uint8_t *version;
    char reason[1024];
    if (SPAN_HAS(self->file, 8, "CR\2") || api.TIFFGetField(self->tiff, TIFFTAG_DNGVERSION, &version) ||
        long_field(self, TIFFTAG_SUBFILETYPE) & FILETYPE_REDUCEDIMAGE)
        return fail_unsupported(why, "a camera's raw file, or another TIFF that starts with a preview,");
    const uint16_t format = short_field(self, TIFFTAG_SAMPLEFORMAT);
    if ((format != SAMPLEFORMAT_UINT && format != SAMPLEFORMAT_VOID) || self->bits > 16)
        return fail_unsupported(why, "a TIFF of floating-point, signed or 32-bit samples");
    if (self->samples > MAX_SAMPLES || (self->colours == 1 && self->samples > 2))
        return fail_unsupported(why, "a multispectral TIFF");
    if (!api.TIFFIsCODECConfigured(short_field(self, TIFFTAG_COMPRESSION)))
        return fail_unsupported(why, "this TIFF's compression");
    if (self->alpha && self->colours != 1 && self->colours != 3)
        return fail_unsupported(why, "a TIFF with alpha that is neither gray nor RGB");
    if (!self->colours && !api.TIFFRGBAImageOK(self->tiff, reason))
        return fail(why, "libtiff cannot read this file (%s); convert it to PNG or JPEG", reason);
    if (!self->block_width || self->block_width > (uint64_t)self->width + MAX_TILE_OVERHANG || !self->block_height ||
        self->block_height > (uint64_t)self->height + MAX_TILE_OVERHANG)
        return fail_damaged(why, "TIFF", "its tiles do not fit it");
    return true;
}

static bool open_reader(reader *self, failure *why) {
    TIFFOpenOptions *options = api.TIFFOpenOptionsAlloc();
    if (!options) return fail(why, "out of memory");
    api.TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, self);
    api.TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, self);
    self->tiff = api.TIFFClientOpenExt("TIFF", "rm", self, read_bytes, read_bytes, seek, close_nothing, file_size, NULL,
                                       NULL, options);
    api.TIFFOpenOptionsFree(options);
    if (!self->tiff || self->ran_out) return fail_reading(self, why);
    *self->damage = '\0'; // a tag that libtiff could do without
    read_fields(self);
    return is_supported(self, why);
}

static size_t block_bytes(const reader *self) {
    return (size_t)self->block_width * self->block_height * (self->planar ? 1 : self->samples) * self->bits / 8;
}

static bool read_header(image_header *out, span file, failure *why) {
    reader self = {.file = file};
    const bool opened = open_reader(&self, why);
    if (opened) {
        uint32_t size = 0;
        const uint8_t *xmp = NULL;
        api.TIFFGetField(self.tiff, TIFFTAG_XMLPACKET, &size, &xmp);
        const int orientation = self.orientation ? self.orientation : orientation_read((span){0}, (span){xmp, size});
        const double block = 2.0 * self.block_width * self.block_height * self.samples * self.bits / 8; // coded too
        *out = (image_header){self.width, self.height, orientation,
                              5 + (int)(block / (1.0 + 1.0 * self.width * self.height))};
    }
    if (self.tiff) api.TIFFClose(self.tiff);
    return opened;
}

static int count_channels(const reader *self) { return self->colours ? self->colours + self->alpha : 4; }

// Puts a block's samples, which start at channel `plane`, in their place. Ink and inverted gray become light.
static void place_block(uint8_t *out, const reader *self, const void *block, uint32_t left, uint32_t top, int plane) {
    const size_t channels = count_channels(self), step = self->planar ? 1 : self->samples;
    const size_t width = self->width - left < self->block_width ? self->width - left : self->block_width;
    const bool inverted = self->photometric == PHOTOMETRIC_MINISWHITE || self->photometric == PHOTOMETRIC_SEPARATED;
    for (size_t y = 0; y < self->block_height && top + y < self->height; y++)
        for (size_t c = 0; c < (self->planar ? 1 : channels); c++) {
            const uint8_t flip = inverted && plane + (int)c < self->colours ? 255 : 0;
            uint8_t *line = out + ((top + y) * self->width + left) * channels + plane + c;
            for (size_t x = 0, i = y * self->block_width * step + c; x < width; x++, i += step)
                line[x * channels] = flip ^ (self->bits == 8 ? ((uint8_t *)block)[i] : ((uint16_t *)block)[i] >> 8);
        }
}

static bool read_samples(uint8_t *out, const reader *self, failure *why) {
    __typeof__(TIFFReadEncodedTile) *read_block =
        api.TIFFIsTiled(self->tiff) ? api.TIFFReadEncodedTile : api.TIFFReadEncodedStrip;
    void *block = calloc(1, block_bytes(self));
    if (!block) return fail(why, "out of memory");
    uint32_t index = 0;
    for (int plane = 0; plane < (self->planar ? count_channels(self) : 1); plane++)
        for (uint32_t top = 0; top < self->height; top += self->block_height)
            for (uint32_t left = 0; left < self->width; left += self->block_width) {
                if (read_block(self->tiff, index++, block, (tmsize_t)block_bytes(self)) < 0)
                    return free(block), fail_reading(self, why);
                place_block(out, self, block, left, top, plane);
            }
    free(block);
    if (self->premultiplied && self->alpha)
        unpremultiply(out, (size_t)self->width * self->height, count_channels(self));
    return true;
}

// Asking for the file's own orientation leaves the pixels as they are stored.
static bool read_converted(uint8_t *out, const reader *self, failure *why) {
    const int as_stored = self->orientation ? self->orientation : ORIENTATION_TOPLEFT;
    return api.TIFFReadRGBAImageOriented(self->tiff, self->width, self->height, (uint32_t *)out, as_stored, 1) ||
           fail_reading(self, why);
}

static uint32_t count_blocks(const reader *self) {
    return api.TIFFIsTiled(self->tiff) ? api.TIFFNumberOfTiles(self->tiff) : api.TIFFNumberOfStrips(self->tiff);
}

static span coded_block(const reader *self, uint32_t index) {
    return span_part(self->file, api.TIFFGetStrileOffset(self->tiff, index),
                     api.TIFFGetStrileByteCount(self->tiff, index));
}

// libtiff stops inflating when a block is full, short of the checksum.
static bool checksums_hold(const reader *self, failure *why) {
    const uint16_t compression = short_field(self, TIFFTAG_COMPRESSION);
    if (compression != COMPRESSION_ADOBE_DEFLATE && compression != COMPRESSION_DEFLATE) return true;
    if (short_field(self, TIFFTAG_FILLORDER) != FILLORDER_MSB2LSB) return true;
    for (uint32_t i = 0; i < count_blocks(self); i++) {
        uint8_t discarded[1 << 15];
        const span coded = coded_block(self, i);
        z_stream stream = {.next_in = coded.data, .avail_in = coded.size};
        int status = inflateInit(&stream);
        while (status == Z_OK && stream.total_out <= 2 * block_bytes(self) + sizeof discarded) {
            stream.next_out = discarded, stream.avail_out = sizeof discarded;
            status = inflate(&stream, Z_NO_FLUSH);
        }
        inflateEnd(&stream);
        if (status != Z_STREAM_END) return fail_damaged(why, "TIFF", "a checksum is wrong");
    }
    return true;
}

// Finds a cut in any page, and leaves the first.
static bool has_all_pages(reader *self) {
    do {
        for (uint32_t i = 0; i < count_blocks(self) && !self->ran_out; i++)
            self->ran_out = coded_block(self, i).size < api.TIFFGetStrileByteCount(self->tiff, i);
    } while (!self->ran_out && api.TIFFReadDirectory(self->tiff));
    return !self->ran_out;
}

static bool paint(painter *out, reader *self, const image_source *source, failure *why) {
    const size_t count = (size_t)self->width * self->height;
    uint8_t *pixels = pixels_allocate(count * count_channels(self));
    if (!pixels) return fail(why, "out of memory");
    const bool read = (self->colours ? read_samples : read_converted)(pixels, self, why) && checksums_hold(self, why) &&
                      ((!*self->damage && has_all_pages(self)) || fail_reading(self, why));
    if (read) {
        if (self->colours == 4) cmyk_to_rgb(pixels, count);
        const int channels = self->colours == 4 ? 3 : count_channels(self);
        const picture whole = {pixels, (size_t)channels * self->width, (int)self->width, (int)self->height, channels};
        picture_paint(out, &whole, source->options);
    }
    free(pixels);
    return read;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    reader self = {.file = source->file};
    const bool painted = open_reader(&self, why) && paint(out, &self, source, why);
    if (self.tiff) api.TIFFClose(self.tiff);
    return painted;
}

const decoder tiff_decoder = {"TIFF", recognise, load, read_header, decode};
#else
static bool load(failure *why) { return optional_load(&(optional_library){"TIFF", .package = "libtiff-dev"}, why); }

const decoder tiff_decoder = {"TIFF", recognise, .load = load};
#endif
