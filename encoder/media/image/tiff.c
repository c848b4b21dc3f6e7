// One page of a TIFF, through libtiff. Most kinds are read sample by sample, because libtiff's own conversion
// multiplies alpha in, rounds 16 bits differently and knows no floats; it serves for the rest, such as YCbCr.
#include "encoder/media/image/decoder.h"
#include "encoder/media/image/lab.h"
#include "encoder/media/image/tiff_directory.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>
#define ZLIB_CONST
#include <zlib.h>

#define PACKAGE "libtiff-dev (4.5 or later)"

#if __has_include(<tiffio.h>)
#include <tiffio.h>
#endif

#if TIFFLIB_VERSION >= 20221213 // 4.5, which reports errors by file
// clang-format off
#define FUNCTIONS(X) \
    X(TIFFOpenOptionsAlloc) X(TIFFOpenOptionsFree) X(TIFFOpenOptionsSetErrorHandlerExtR) \
    X(TIFFOpenOptionsSetWarningHandlerExtR) X(TIFFClientOpenExt) X(TIFFClose) X(TIFFSetSubDirectory) X(TIFFGetField) \
    X(TIFFGetFieldDefaulted) X(TIFFIsCODECConfigured) X(TIFFIsTiled) X(TIFFNumberOfStrips) X(TIFFNumberOfTiles) \
    X(TIFFGetStrileOffset) X(TIFFGetStrileByteCount) X(TIFFReadEncodedStrip) X(TIFFReadEncodedTile) \
    X(TIFFRGBAImageOK) X(TIFFReadRGBAImageOriented)
// clang-format on

static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static optional_library library = {"reading TIFF", PACKAGE, "libtiff.so.6", FUNCTIONS(LIBRARY_NAME), .pointers = &api};

enum { MAX_SAMPLES = 8, MAX_TILE_OVERHANG = 4096 };

typedef struct {
    TIFF *tiff;
    span file;
    size_t position;
    char damage[256]; // libtiff's first complaint

    uint32_t width, height, block_width, block_height; // a block is a strip or a tile
    uint16_t bits, samples, format, photometric, orientation;
    bool planar, alpha, premultiplied;
    int colours; // the samples that are not extra, or 0 if libtiff converts the pixels
} reader;

static tmsize_t read_bytes(thandle_t handle, void *out, tmsize_t size) {
    reader *self = handle;
    const span next = span_part(self->file, self->position, size);
    memcpy(out, next.data, next.size);
    self->position += next.size;
    return (tmsize_t)next.size;
}

static toff_t file_size(thandle_t handle) { return ((reader *)handle)->file.size; }

static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    reader *self = handle;
    return self->position = offset + (whence == SEEK_CUR ? self->position : whence == SEEK_END ? self->file.size : 0);
}

static int close_nothing(thandle_t handle) {
    (void)handle;
    return 0;
}

static int on_error(TIFF *tiff, void *handle, const char *module, const char *format, va_list arguments) {
    reader *self = handle;
    (void)tiff;
    (void)module;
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

static bool is_palette(const reader *self) { return self->photometric == PHOTOMETRIC_PALETTE; }
static bool is_unsigned(const reader *self) {
    return self->format == SAMPLEFORMAT_UINT || self->format == SAMPLEFORMAT_VOID;
}

static bool is_lab(const reader *self) {
    return self->photometric == PHOTOMETRIC_CIELAB || self->photometric == PHOTOMETRIC_ICCLAB;
}

static int count_colours(const reader *self) {
    if (is_lab(self)) return self->samples >= 3 && (self->bits == 8 || self->bits == 16) ? 3 : 0;
    switch (self->photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
    case PHOTOMETRIC_PALETTE: return 1;
    case PHOTOMETRIC_RGB: return self->samples >= 3 ? 3 : 0;
    case PHOTOMETRIC_SEPARATED: return self->samples >= 4 && short_field(self, TIFFTAG_INKSET) == INKSET_CMYK ? 4 : 0;
    default: return 0;
    }
}

static bool is_deep(const reader *self) {
    return self->colours && !is_palette(self) && !is_lab(self) && (self->bits > 8 || !is_unsigned(self));
}

// In memory, where odd depths are filled up.
static size_t sample_bytes(const reader *self) { return (self->bits + 7) / 8; }
static int count_channels(const reader *self) { return self->colours ? self->colours + self->alpha : 4; }

// A palette's indices make way for their colours.
static size_t pixel_bytes(const reader *self) {
    return self->colours && !is_palette(self) ? count_channels(self) * sample_bytes(self) : 4;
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
    self->format = short_field(self, TIFFTAG_SAMPLEFORMAT);
    self->planar = short_field(self, TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
    if (!api.TIFFGetField(self->tiff, TIFFTAG_PHOTOMETRIC, &self->photometric)) self->photometric = UINT16_MAX;
    api.TIFFGetField(self->tiff, TIFFTAG_ORIENTATION, &self->orientation);
    self->colours = count_colours(self);

    uint16_t extras = 0, *kinds = NULL;
    api.TIFFGetField(self->tiff, TIFFTAG_EXTRASAMPLES, &extras, &kinds);
    self->premultiplied = extras && kinds[0] == EXTRASAMPLE_ASSOCALPHA;
    self->alpha = extras && self->samples > self->colours && (self->alpha || kinds[0] != EXTRASAMPLE_UNSPECIFIED);
}

static bool has_known_samples(const reader *self) {
    if (is_unsigned(self)) return (self->bits >= 1 && self->bits <= 16) || (self->bits == 32 && !is_palette(self));
    if (is_palette(self) || !powerof2(self->bits)) return false;
    if (self->format == SAMPLEFORMAT_IEEEFP) return self->bits >= 16 && self->bits <= 64 && !is_lab(self);
    return self->format == SAMPLEFORMAT_INT && self->bits >= 8 && self->bits <= 32;
}

// A volume, or a stack as ImageJ saves a large one: only the first of its pictures has a directory.
static bool hides_pictures(const reader *self) {
    const char *description = "";
    api.TIFFGetField(self->tiff, TIFFTAG_IMAGEDESCRIPTION, &description);
    const char *count = strncmp(description, "ImageJ=", strlen("ImageJ=")) ? NULL : strstr(description, "\nimages=");
    const long pictures = count ? strtol(strchr(count, '=') + 1, NULL, 10) : 1;
    // A picture that was taken out of a stack may keep its description, but not its size.
    const double stack_bytes = (double)pictures * self->width * self->height * self->samples * self->bits / 8;
    tiff_directory first;
    return long_field(self, TIFFTAG_IMAGEDEPTH) > 1 ||
           (pictures > 1 && stack_bytes <= (double)self->file.size &&
            tiff_directory_at(&first, self->file, tiff_first_directory(self->file)) && !first.next);
}

static bool is_supported(const reader *self, failure *why) {
    char reason[1024];
    if (hides_pictures(self)) return fail_unsupported(why, "a TIFF stack whose pictures are not pages");
    if (self->colours && !has_known_samples(self)) return fail_unsupported(why, "a TIFF of complex or odd samples");
    if (self->samples > MAX_SAMPLES || (self->colours == 1 && self->samples > 2))
        return fail_unsupported(why, "a multispectral TIFF");
    if (!api.TIFFIsCODECConfigured(short_field(self, TIFFTAG_COMPRESSION)))
        return fail_unsupported(why, "this TIFF's compression");
    if (self->alpha && !self->colours)
        return fail_unsupported(why, "a TIFF with alpha beside YCbCr or other rare colours");
    if (!self->colours && !api.TIFFRGBAImageOK(self->tiff, reason))
        return fail(why, "libtiff cannot read this file (%s); convert it to PNG or JPEG", reason);
    if (!self->block_width || self->block_width > (uint64_t)self->width + MAX_TILE_OVERHANG || !self->block_height ||
        self->block_height > (uint64_t)self->height + MAX_TILE_OVERHANG)
        return fail_damaged(why, "TIFF", "its tiles do not fit it");
    return true;
}

static bool find_only_page(uint64_t *directory, span file, failure *why) {
    tiff_pages pages;
    const bool found = tiff_find_pages(&pages, file, why);
    const size_t count = pages.count;
    const uint64_t last = count ? pages.directories[count - 1] : tiff_first_directory(file);
    free(pages.directories);
    if (!found) return false;
    *directory = last;
    if (!tiff_has_all_pixels(file, last) && (count || !last)) return fail_cut(why, "TIFF");
    if (count > 1)
        return fail(why, "it is a TIFF of %zu pages, and one image is needed; name a page, or end its name in .tif",
                    count);
    return count || fail_unsupported(why, "a camera's raw file, or another TIFF that has only a preview,");
}

// Close it even after a failure.
static bool open_reader(reader *self, const image_source *source, failure *why) {
    *self = (reader){.file = source->file};
    uint64_t directory = source->directory;
    if (!directory && !find_only_page(&directory, self->file, why)) return false;
    if (!tiff_has_all_pixels(self->file, directory)) return fail_cut(why, "TIFF");
    TIFFOpenOptions *options = api.TIFFOpenOptionsAlloc();
    if (!options) return fail_out_of_memory(why);
    api.TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, self);
    api.TIFFOpenOptionsSetWarningHandlerExtR(options, on_warning, self);
    // With "h" it reads no directory yet, so that one page does not depend on another.
    self->tiff = api.TIFFClientOpenExt("TIFF", "rmh", self, read_bytes, read_bytes, seek, close_nothing, file_size,
                                       NULL, NULL, options);
    api.TIFFOpenOptionsFree(options);
    if (!self->tiff || !api.TIFFSetSubDirectory(self->tiff, directory)) return fail_reading(self, why);
    *self->damage = '\0'; // a tag that libtiff could do without
    read_fields(self);
    return is_supported(self, why);
}

static void close_reader(const reader *self) {
    if (self->tiff) api.TIFFClose(self->tiff);
}

static size_t block_stride(const reader *self) {
    return ((size_t)self->block_width * (self->planar ? 1 : self->samples) * self->bits + 7) / 8;
}

static size_t block_bytes(const reader *self) { return block_stride(self) * self->block_height; }

static bool read_header(image_source *source, failure *why) {
    reader self;
    const bool opened = open_reader(&self, source, why);
    if (opened) {
        uint32_t size = 0;
        const uint8_t *xmp = NULL;
        api.TIFFGetField(self.tiff, TIFFTAG_XMLPACKET, &size, &xmp);
        const int orientation = self.orientation ? self.orientation : orientation_read((span){0}, (span){xmp, size});
        const double block = 2.0 * self.block_width * self.block_height * self.samples * self.bits / 8; // coded too
        const int held = (int)pixel_bytes(&self) + 1 + (int)(block / (1.0 + 1.0 * self.width * self.height));
        source->header = (image_header){self.width, self.height, orientation, held, is_deep(&self), is_lab(&self)};
    }
    close_reader(&self);
    return opened;
}

// Copies `count` samples of a line, from sample `first` on and `step` apart, to places that are `stride` bytes apart.
static void copy_samples(uint8_t *out, size_t stride, const uint8_t *line, size_t first, size_t step, size_t count,
                         size_t bits) {
    if (bits == 8) {
        for (size_t x = 0; x < count; x++) out[x * stride] = line[first + x * step];
    } else if (bits % 8 == 0) {
        for (size_t x = 0; x < count; x++) memcpy(out + x * stride, line + (first + x * step) * bits / 8, bits / 8);
    } else {
        for (size_t x = 0, bit = first * bits; x < count; x++, bit += step * bits) {
            const uint8_t *in = line + bit / 8;
            const uint16_t value = (in[0] << 16 | in[1] << 8 | in[2]) >> (24 - bits - bit % 8) & ((1 << bits) - 1);
            if (bits < 8)
                out[x * stride] = value;
            else
                memcpy(out + x * stride, &value, sizeof value);
        }
    }
}

// Puts a block's samples, which start at channel `plane`, in their place.
static void place_block(uint8_t *out, const reader *self, const uint8_t *block, uint32_t left, uint32_t top,
                        int plane) {
    const size_t width = MIN(self->width - left, self->block_width);
    const size_t step = self->planar ? 1 : self->samples;
    const bool is_laid_out = self->bits % 8 == 0 && step * sample_bytes(self) == pixel_bytes(self);
    for (size_t y = 0; y < self->block_height && top + y < self->height; y++) {
        uint8_t *place = out + ((top + y) * self->width + left) * pixel_bytes(self);
        const uint8_t *line = block + y * block_stride(self);
        if (is_laid_out) memcpy(place, line, width * pixel_bytes(self));
        for (int c = 0; !is_laid_out && c < (self->planar ? 1 : count_channels(self)); c++)
            copy_samples(place + (plane + c) * sample_bytes(self), pixel_bytes(self), line, c, step, width, self->bits);
    }
}

static bool read_samples(uint8_t *out, const reader *self, failure *why) {
    __typeof__(TIFFReadEncodedTile) *read_block =
        api.TIFFIsTiled(self->tiff) ? api.TIFFReadEncodedTile : api.TIFFReadEncodedStrip;
    uint8_t *block = calloc(1, block_bytes(self) + 2); // copy_samples looks that far ahead
    if (!block) return fail_out_of_memory(why);
    uint32_t index = 0;
    bool read = true;
    for (int plane = 0; plane < (self->planar ? count_channels(self) : 1); plane++)
        for (uint32_t top = 0; top < self->height; top += self->block_height)
            for (uint32_t left = 0; read && left < self->width; left += self->block_width) {
                read = read_block(self->tiff, index++, block, (tmsize_t)block_bytes(self)) >= 0;
                place_block(out, self, block, left, top, plane);
            }
    free(block);
    return read || fail_reading(self, why);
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
            stream.next_out = discarded;
            stream.avail_out = sizeof discarded;
            status = inflate(&stream, Z_NO_FLUSH);
        }
        inflateEnd(&stream);
        if (status != Z_STREAM_END) return fail_damaged(why, "TIFF", "a checksum is wrong");
    }
    return true;
}

static sample_type type_of_samples(const reader *self) {
    if (is_unsigned(self)) return self->bits == 32 ? SAMPLE_U32 : SAMPLE_U16;
    if (self->format == SAMPLEFORMAT_INT)
        return self->bits == 8 ? SAMPLE_S8 : self->bits == 16 ? SAMPLE_S16 : SAMPLE_S32;
    return self->bits == 16 ? SAMPLE_F16 : self->bits == 32 ? SAMPLE_F32 : SAMPLE_F64;
}

static sample_range find_stated_range(const reader *self) {
    uint16_t low = 0, high = 0;
    if (is_unsigned(self)) {
        api.TIFFGetField(self->tiff, TIFFTAG_MINSAMPLEVALUE, &low);
        api.TIFFGetField(self->tiff, TIFFTAG_MAXSAMPLEVALUE, &high);
    }
    sample_range range = {low, high};
    api.TIFFGetField(self->tiff, TIFFTAG_SMINSAMPLEVALUE, &range.low);
    api.TIFFGetField(self->tiff, TIFFTAG_SMAXSAMPLEVALUE, &range.high);
    return range;
}

static bool reduce_depth(uint8_t *pixels, const reader *self, const levels_choice *levels, failure *why) {
    const bool is_signed = self->format == SAMPLEFORMAT_INT;
    const double white = self->format == SAMPLEFORMAT_IEEEFP ? 1 : exp2(self->bits - is_signed) - 1;
    const deep_picture deep = {pixels,
                               type_of_samples(self),
                               (int)self->width,
                               (int)self->height,
                               count_channels(self),
                               self->alpha,
                               white,
                               is_signed,
                               find_stated_range(self)};
    return levels_apply(&deep, levels, why);
}

// Each pixel has 4 bytes, and starts with its index and its alpha. Some programs write a palette of 8-bit colours.
static bool look_up_colours(uint8_t *pixels, size_t count, const reader *self, failure *why) {
    const uint16_t *palette[3];
    if (!api.TIFFGetField(self->tiff, TIFFTAG_COLORMAP, &palette[0], &palette[1], &palette[2]))
        return fail_damaged(why, "TIFF", "it has no palette");
    const int last = MAX((1 << self->bits) - 1, 1);
    int shift = 0;
    for (int i = 0; i <= last; i++)
        if ((palette[0][i] | palette[1][i] | palette[2][i]) > UINT8_MAX) shift = 8;
    for (; count--; pixels += 4) {
        int samples[2] = {0, last};
        for (int c = 0; c <= self->alpha; c++) samples[c] = self->bits > 8 ? ((uint16_t *)pixels)[c] : pixels[c];
        for (int c = 0; c < 3; c++) pixels[c] = palette[c][samples[0]] >> shift;
        pixels[3] = samples[1] * 255 / last;
    }
    return true;
}

// TIFF's own Lab is for D65. Photoshop's and ICC's are for D50, whose x is 0.3457 against 0.3127.
static lab_encoding find_lab_encoding(const reader *self) {
    uint32_t size;
    const void *resources;
    const float *white = NULL;
    api.TIFFGetField(self->tiff, TIFFTAG_WHITEPOINT, &white);
    const bool offset = self->photometric == PHOTOMETRIC_ICCLAB;
    const bool d50 =
        white ? *white > 0.33 : offset || api.TIFFGetField(self->tiff, TIFFTAG_PHOTOSHOP, &size, &resources);
    return (lab_encoding){self->bits == 16, offset, d50};
}

// From the samples as they are stored to 8-bit gray or RGB, in place. Returns the number of channels, or 0.
static int convert(uint8_t *pixels, const reader *self, const levels_choice *levels, failure *why) {
    const size_t count = (size_t)self->width * self->height;
    const int channels = count_channels(self);
    if (!self->colours) return channels;
    if (is_palette(self)) return look_up_colours(pixels, count, self, why) ? 4 : 0;
    if (is_lab(self)) lab_to_rgb(pixels, count, channels, find_lab_encoding(self));
    if (is_deep(self) && !reduce_depth(pixels, self, levels, why)) return 0;
    if (self->bits < 8) {
        const float scale = 255.0f / (float)((1 << self->bits) - 1);
        for (size_t i = 0; i < count * channels; i++) pixels[i] = (uint8_t)((float)pixels[i] * scale + 0.5f);
    }
    if (self->photometric == PHOTOMETRIC_MINISWHITE) invert_colours(pixels, count, channels, 1);
    if (self->premultiplied && self->alpha) unpremultiply(pixels, count, channels);
    if (self->colours < 4) return channels;
    invert_colours(pixels, count, channels, 4);
    cmyk_to_rgb(pixels, count, self->alpha);
    return channels - 1;
}

static bool paint(painter *out, const reader *self, const image_options *options, failure *why) {
    const int width = (int)self->width, height = (int)self->height;
    uint8_t *pixels = pixels_allocate(pixel_bytes(self) * width * height);
    if (!pixels) return fail_out_of_memory(why);
    const bool read = (self->colours ? read_samples : read_converted)(pixels, self, why) && checksums_hold(self, why) &&
                      (!*self->damage || fail_reading(self, why));
    const int channels = read ? convert(pixels, self, &options->levels, why) : 0;
    if (channels) picture_paint(out, &(picture){pixels, (size_t)channels * width, width, height, channels}, options);
    free(pixels);
    return channels;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    reader self;
    const bool painted = open_reader(&self, source, why) && paint(out, &self, source->options, why);
    close_reader(&self);
    return painted;
}

const decoder tiff_decoder = {"TIFF", tiff_has_signature, &library, read_header, decode, tiff_after_end};
#else
static optional_library library = {"reading TIFF", .package = PACKAGE};
const decoder tiff_decoder = {"TIFF", tiff_has_signature, .library = &library};
#endif
