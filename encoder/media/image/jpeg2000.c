// JPEG 2000 through OpenJPEG, in a JP2 file or as a bare code stream.
#include "encoder/media/image/boxes.h"
#include "encoder/media/image/decoder.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

static bool is_bare(span file) { return SPAN_HAS(file, 0, "\xff\x4f\xff\x51"); }
static bool recognise(span file) { return is_bare(file) || SPAN_HAS(file, 4, "jP  "); }

#if __has_include(<openjpeg.h>)
#include <openjpeg.h>

// clang-format off
#define FUNCTIONS(X) \
    X(opj_create_decompress) X(opj_destroy_codec) X(opj_set_error_handler) X(opj_set_default_decoder_parameters) \
    X(opj_setup_decoder) X(opj_stream_default_create) X(opj_stream_destroy) X(opj_stream_set_user_data) \
    X(opj_stream_set_user_data_length) X(opj_stream_set_read_function) X(opj_stream_set_skip_function) \
    X(opj_stream_set_seek_function) X(opj_read_header) X(opj_decode) X(opj_image_destroy)
// clang-format on

static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static optional_library library = {"reading JPEG 2000", "libopenjp2-7-dev", "libopenjp2.so.7", FUNCTIONS(LIBRARY_NAME),
                                   .pointers = &api};

// OpenJPEG sets up each tile and component as it reads the header, at some 10 KB a tile.
enum { MAX_COMPONENTS = 5, MAX_TILES = 1 << 14 };

static span find_code_stream(span file) { return is_bare(file) ? file : box_content(file, "jp2c"); }

// The code stream's first segment has the far corner of the image, its near corner, the size of a tile, the tiles'
// corner, and the components.
static span find_sizes(span file) { return span_from(find_code_stream(file), 8); }

static double count_tiles(span sizes) {
    return ceil(((double)span_big(sizes, 0, 4) - span_big(sizes, 24, 4)) / span_big(sizes, 16, 4)) *
           ceil(((double)span_big(sizes, 4, 4) - span_big(sizes, 28, 4)) / span_big(sizes, 20, 4));
}

static bool read_header(image_source *source, failure *why) {
    const span size = find_sizes(source->file);
    if (size.size < 37) return fail_cut(why, "JPEG 2000");
    const int64_t right = span_big(size, 0, 4), bottom = span_big(size, 4, 4);
    const uint32_t components = span_big(size, 32, 2), depth = span_big(size, 34, 1); // the sign, and the bits less 1
    if (components > MAX_COMPONENTS) return fail_unsupported(why, "a multispectral JPEG 2000");
    if (!(count_tiles(size) <= MAX_TILES))
        return fail(why, "the JPEG 2000 is past the limit of %d tiles; save it again", MAX_TILES);
    source->header = (image_header){right - span_big(size, 8, 4), bottom - span_big(size, 12, 4), UPRIGHT,
                                    12 * (int)MAX(components, 3), .deep = depth > 7};
    return true;
}

typedef struct {
    span file; // up to the end of its last tile
    size_t position;
    char damage[256]; // OpenJPEG's first complaint
    opj_codec_t *codec;
    opj_stream_t *stream;
    opj_image_t *image;
} reader;

// OpenJPEG insists on it, so it is supplied whatever the file has there.
static const uint8_t end_marker[] = {0xff, 0xd9};

static OPJ_SIZE_T read_bytes(void *out, OPJ_SIZE_T size, void *context) {
    reader *self = context;
    const span part = self->position < self->file.size
                          ? span_part(self->file, self->position, size)
                          : span_part((span){end_marker, sizeof end_marker}, self->position - self->file.size, size);
    memcpy(out, part.data, part.size);
    self->position += part.size;
    return part.size ? part.size : (OPJ_SIZE_T)-1;
}

static OPJ_OFF_T skip_bytes(OPJ_OFF_T count, void *context) {
    ((reader *)context)->position += count;
    return count;
}

static OPJ_BOOL seek(OPJ_OFF_T position, void *context) {
    ((reader *)context)->position = position;
    return OPJ_TRUE;
}

static void on_error(const char *message, void *context) {
    reader *self = context;
    if (!*self->damage) snprintf(self->damage, sizeof self->damage, "%.*s", (int)strcspn(message, "\n"), message);
}

static bool read_image(reader *self, failure *why) {
    self->codec = api.opj_create_decompress(is_bare(self->file) ? OPJ_CODEC_J2K : OPJ_CODEC_JP2);
    self->stream = api.opj_stream_default_create(OPJ_TRUE);
    if (!self->codec || !self->stream) return fail_out_of_memory(why);
    opj_dparameters_t parameters;
    api.opj_set_default_decoder_parameters(&parameters);
    api.opj_set_error_handler(self->codec, on_error, self);
    api.opj_stream_set_user_data(self->stream, self, NULL);
    api.opj_stream_set_user_data_length(self->stream, self->file.size + sizeof end_marker);
    api.opj_stream_set_read_function(self->stream, read_bytes);
    api.opj_stream_set_skip_function(self->stream, skip_bytes);
    api.opj_stream_set_seek_function(self->stream, seek);
    if (api.opj_setup_decoder(self->codec, &parameters) &&
        api.opj_read_header(self->stream, self->codec, &self->image) &&
        api.opj_decode(self->codec, self->stream, self->image))
        return true;
    return fail_damaged(why, "JPEG 2000", *self->damage ? self->damage : "it cannot be decoded");
}

// Returns where the last tile ends, or 0 if one is missing or cut. OpenJPEG would leave that black, and takes zeros for
// empty packets. A part of a tile starts with its length, its index and the number of that tile's parts.
static size_t find_tiles_end(span file) {
    span rest = span_from(find_code_stream(file), 2);
    while (rest.size && !SPAN_HAS(rest, 0, "\xff\x90")) rest = span_from(rest, 2 + span_big(rest, 2, 2));
    size_t tiles = 0, parts = 0, stated_parts = 0;
    for (; SPAN_HAS(rest, 0, "\xff\x90"); parts++) {
        const size_t stated = span_big(rest, 6, 4); // 0 means up to the end marker
        const size_t length = stated ? stated : rest.size - SPAN_FIND(rest, "\xff\xd9").size;
        if (length < 12 || length + (stated ? 0 : sizeof end_marker) > rest.size) return 0;
        const bool is_first = span_big(rest, 10, 1) == 0;
        tiles += is_first;
        stated_parts += is_first * span_big(rest, 11, 1);
        rest = (span){rest.data + length, rest.size - length};
    }
    const size_t end = rest.data - file.data;
    const bool is_written = span_without_last_zeros(file).size + 2 > end;
    return parts && parts >= stated_parts && (double)tiles >= count_tiles(find_sizes(file)) && is_written ? end : 0;
}

// One line of all channels, at the depth of the first. A smaller plane is repeated, as OpenJPEG's own tools do.
static void interleave(float *out, const opj_image_t *image, int y, int width) {
    const int channels = (int)image->numcomps;
    for (int c = 0; c < channels; c++) {
        const opj_image_comp_t *plane = &image->comps[c];
        const float scale = (float)((exp2(image->comps->prec) - 1) / (exp2(plane->prec) - 1));
        const OPJ_INT32 *line = plane->data + (size_t)MIN(y / plane->dy, plane->h - 1) * plane->w;
        for (int x = 0; x < width; x++) out[x * channels + c] = (float)line[MIN(x / plane->dx, plane->w - 1)] * scale;
    }
}

static void ycc_to_rgb(float *pixels, int width, int channels, float white) {
    for (int x = 0; x < width; x++, pixels += channels) {
        const float luma = pixels[0], blue = pixels[1] - (white + 1) / 2, red = pixels[2] - (white + 1) / 2;
        const float rgb[] = {luma + 1.402f * red, luma - 0.344136f * blue - 0.714136f * red, luma + 1.772f * blue};
        for (int c = 0; c < 3; c++) pixels[c] = fminf(fmaxf(rintf(rgb[c]), 0), white);
    }
}

static bool is_usable(const opj_image_t *image, failure *why) {
    const uint32_t colours = image->color_space == OPJ_CLRSPC_CMYK ? 4 : image->numcomps < 3 ? 1 : 3;
    if (image->numcomps < colours || image->numcomps > colours + 1 || image->color_space == OPJ_CLRSPC_EYCC)
        return fail_unsupported(why, "a JPEG 2000 that is not gray, RGB, YCC or CMYK");
    for (uint32_t c = 0; c < image->numcomps; c++)
        if (!image->comps[c].data || !image->comps[c].w || !image->comps[c].h || !image->comps[c].prec)
            return fail_damaged(why, "JPEG 2000", "a component is empty");
    return true;
}

// The samples pass through floats, so that one route serves every depth.
static bool paint(painter *out, const opj_image_t *image, const image_source *source, failure *why) {
    const int width = (int)source->header.width, height = (int)source->header.height;
    const bool is_cmyk = image->color_space == OPJ_CLRSPC_CMYK;
    const int channels = (int)image->numcomps;
    const bool alpha = is_cmyk ? channels == 5 : channels % 2 == 0;
    const bool is_ycc =
        channels >= 3 && (image->color_space == OPJ_CLRSPC_SYCC || image->comps[1].dx > image->comps->dx);
    const size_t line = (size_t)width * channels;
    float *samples = pixels_allocate(line * height * sizeof *samples);
    if (!samples) return fail_out_of_memory(why);
    const deep_picture deep = {samples,
                               SAMPLE_F32,
                               width,
                               height,
                               channels,
                               alpha,
                               exp2(image->comps->prec) - 1,
                               .is_signed = image->comps->sgnd};
    for (int y = 0; y < height; y++) {
        interleave(samples + y * line, image, y, width);
        if (is_ycc) ycc_to_rgb(samples + y * line, width, channels, (float)deep.white);
    }
    const bool read = levels_apply(&deep, source->header.deep ? &source->options->levels : &(levels_choice){0}, why);
    uint8_t *pixels = (uint8_t *)samples;
    if (read && is_cmyk) {
        invert_colours(pixels, (size_t)width * height, channels, 4);
        cmyk_to_rgb(pixels, (size_t)width * height, alpha);
    }
    const int kept = channels - is_cmyk;
    if (read) picture_paint(out, &(picture){pixels, (size_t)kept * width, width, height, kept}, source->options);
    free(samples);
    return read;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    reader self = {.file = span_part(source->file, 0, find_tiles_end(source->file))};
    if (!self.file.size) return fail_cut(why, "JPEG 2000");
    const bool painted = read_image(&self, why) && is_usable(self.image, why) && paint(out, self.image, source, why);
    api.opj_image_destroy(self.image);
    api.opj_stream_destroy(self.stream);
    api.opj_destroy_codec(self.codec);
    return painted;
}

static span after_end(span file) {
    return is_bare(file) ? span_from(file, find_tiles_end(file) + sizeof end_marker) : boxes_after_end(file);
}

const decoder jpeg2000_decoder = {"JPEG 2000", recognise, &library, read_header, decode, after_end};
#else
static optional_library library = {"reading JPEG 2000", .package = "libopenjp2-7-dev"};
const decoder jpeg2000_decoder = {"JPEG 2000", recognise, .library = &library};
#endif
