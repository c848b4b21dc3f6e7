// JPEG XL through libjxl: a still image, or the first frame of an animation.
#include "encoder/media/image/boxes.h"
#include "encoder/media/image/decoder.h"

#include <math.h>
#include <stdlib.h>

static bool is_bare(span file) { return SPAN_HAS(file, 0, "\xff\x0a"); }
static bool recognise(span file) { return is_bare(file) || SPAN_HAS(file, 4, "JXL "); }

#if __has_include(<jxl/version.h>) && __has_include(<jxl/decode.h>)
#include <jxl/decode.h>
#include <jxl/version.h>

// clang-format off
#define FUNCTIONS(X) \
    X(JxlDecoderCreate) X(JxlDecoderDestroy) X(JxlDecoderSubscribeEvents) X(JxlDecoderSetInput) \
    X(JxlDecoderReleaseInput) X(JxlDecoderSetKeepOrientation) X(JxlDecoderSetUnpremultiplyAlpha) \
    X(JxlDecoderProcessInput) X(JxlDecoderGetBasicInfo) X(JxlDecoderGetExtraChannelInfo) \
    X(JxlDecoderSetPreferredColorProfile) X(JxlDecoderSetImageOutBuffer) X(JxlDecoderSkipCurrentFrame)
// clang-format on

// Each minor version has a file of its own.
#define QUOTED(number) #number
#define LIBJXL(major, minor) "libjxl.so." QUOTED(major) "." QUOTED(minor)

static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static optional_library library = {"reading JPEG XL", "libjxl-dev", LIBJXL(JPEGXL_MAJOR_VERSION, JPEGXL_MINOR_VERSION),
                                   FUNCTIONS(LIBRARY_NAME), .pointers = &api};

typedef struct {
    JxlDecoder *jxl;
    JxlBasicInfo info;
    void *samples;
} reader;

static bool expect(const reader *self, JxlDecoderStatus wanted, failure *why) {
    const JxlDecoderStatus status = api.JxlDecoderProcessInput(self->jxl);
    if (status == JXL_DEC_NEED_MORE_INPUT) return fail_cut(why, "JPEG XL");
    return status == wanted || fail_damaged(why, "JPEG XL", "it cannot be decoded");
}

// Close it even after a failure.
static bool open_reader(reader *self, span file, int events, failure *why) {
    *self = (reader){.jxl = api.JxlDecoderCreate(NULL)};
    if (!self->jxl) return fail_out_of_memory(why);
    api.JxlDecoderSubscribeEvents(self->jxl, JXL_DEC_BASIC_INFO | events);
    api.JxlDecoderSetKeepOrientation(self->jxl, JXL_TRUE);
    api.JxlDecoderSetUnpremultiplyAlpha(self->jxl, JXL_TRUE);
    api.JxlDecoderSetInput(self->jxl, file.data, file.size);
    return expect(self, JXL_DEC_BASIC_INFO, why) &&
           api.JxlDecoderGetBasicInfo(self->jxl, &self->info) == JXL_DEC_SUCCESS;
}

static void close_reader(reader *self) {
    api.JxlDecoderDestroy(self->jxl);
    free(self->samples);
}

static bool has_black_ink(const reader *self) {
    JxlExtraChannelInfo channel;
    for (size_t i = 0; api.JxlDecoderGetExtraChannelInfo(self->jxl, i, &channel) == JXL_DEC_SUCCESS; i++)
        if (channel.type == JXL_CHANNEL_BLACK) return true;
    return false;
}

static bool read_header(image_source *source, failure *why) {
    reader self;
    const bool read =
        open_reader(&self, source->file, 0, why) && (!has_black_ink(&self) || fail_unsupported(why, "JPEG XL in CMYK"));
    const JxlBasicInfo *info = &self.info;
    const bool deep = info->bits_per_sample > 8; // libjxl holds planes of floats in either case
    source->header = (image_header){info->xsize, info->ysize, (int)info->orientation, deep ? 48 : 36, .deep = deep};
    close_reader(&self);
    return read;
}

// A lossy file whose colours have only an ICC profile would otherwise come out linear.
static void ask_for_srgb(const reader *self) {
    const JxlColorEncoding srgb = {.color_space =
                                       self->info.num_color_channels == 1 ? JXL_COLOR_SPACE_GRAY : JXL_COLOR_SPACE_RGB,
                                   .white_point = JXL_WHITE_POINT_D65,
                                   .primaries = JXL_PRIMARIES_SRGB,
                                   .transfer_function = JXL_TRANSFER_FUNCTION_SRGB,
                                   .rendering_intent = JXL_RENDERING_INTENT_RELATIVE};
    if (!self->info.uses_original_profile) api.JxlDecoderSetPreferredColorProfile(self->jxl, &srgb);
}

// libjxl gives deep samples as floats from 0 to 1. Whole numbers get their own values back, in place.
static bool reduce_depth(const reader *self, int channels, const levels_choice *levels, failure *why) {
    const JxlBasicInfo *info = &self->info;
    deep_picture deep = {self->samples, SAMPLE_F32,        (int)info->xsize, (int)info->ysize,
                         channels,      channels % 2 == 0, .white = 1};
    if (!info->exponent_bits_per_sample) {
        deep.type = SAMPLE_U16;
        deep.white = fmin(exp2(info->bits_per_sample) - 1, UINT16_MAX);
        for (size_t i = 0; i < (size_t)deep.width * deep.height * channels; i++) {
            const uint16_t value = lrint(fmin(fmax(((const float *)self->samples)[i], 0), 1) * deep.white);
            memcpy((uint16_t *)self->samples + i, &value, sizeof value);
        }
    }
    return levels_apply(&deep, levels, why);
}

static bool paint(painter *out, reader *self, const image_source *source, failure *why) {
    const int width = (int)source->header.width, height = (int)source->header.height;
    const int channels = (int)self->info.num_color_channels + (self->info.alpha_bits > 0);
    const bool deep = source->header.deep;
    const size_t size = (size_t)width * height * channels * (deep ? sizeof(float) : 1);
    if (!expect(self, JXL_DEC_COLOR_ENCODING, why)) return false;
    ask_for_srgb(self);
    if (!expect(self, JXL_DEC_NEED_IMAGE_OUT_BUFFER, why)) return false;
    self->samples = pixels_allocate(size);
    if (!self->samples) return fail_out_of_memory(why);
    const JxlPixelFormat format = {channels, deep ? JXL_TYPE_FLOAT : JXL_TYPE_UINT8, JXL_NATIVE_ENDIAN, 0};
    api.JxlDecoderSetImageOutBuffer(self->jxl, &format, self->samples, size);
    if (!expect(self, JXL_DEC_FULL_IMAGE, why) ||
        (deep && !reduce_depth(self, channels, &source->options->levels, why)))
        return false;
    picture_paint(out, &(picture){self->samples, (size_t)channels * width, width, height, channels}, source->options);
    return true;
}

// Passes over every frame of a bare code stream without decoding it. Returns how many bytes are left.
static size_t count_trailing_bytes(span file) {
    reader self;
    failure ignored;
    JxlDecoderStatus status =
        open_reader(&self, file, JXL_DEC_FULL_IMAGE, &ignored) ? api.JxlDecoderProcessInput(self.jxl) : JXL_DEC_ERROR;
    while (status == JXL_DEC_NEED_IMAGE_OUT_BUFFER && api.JxlDecoderSkipCurrentFrame(self.jxl) == JXL_DEC_SUCCESS)
        status = api.JxlDecoderProcessInput(self.jxl);
    const size_t count = status == JXL_DEC_SUCCESS ? api.JxlDecoderReleaseInput(self.jxl) : 0;
    close_reader(&self);
    return count;
}

// libjxl passes over the end of a file without a word, but then it has also used up a byte that is added there.
static bool has_all_frames(span file, failure *why) {
    if (!is_bare(file)) return !SPAN_HAS(boxes_after_end(file), 4, "jxl") || fail_cut(why, "JPEG XL");
    uint8_t *longer = calloc(file.size + 1, 1);
    if (!longer) return fail_out_of_memory(why);
    const size_t left = count_trailing_bytes((span){memcpy(longer, file.data, file.size), file.size + 1});
    free(longer);
    return left || fail_cut(why, "JPEG XL");
}

static bool decode(painter *out, const image_source *source, failure *why) {
    reader self;
    const bool painted = open_reader(&self, source->file, JXL_DEC_COLOR_ENCODING | JXL_DEC_FULL_IMAGE, why) &&
                         (!self.info.have_animation || has_all_frames(source->file, why)) &&
                         paint(out, &self, source, why);
    close_reader(&self);
    return painted;
}

static span after_end(span file) {
    if (!is_bare(file)) return boxes_after_end(file);
    failure ignored;
    return span_from(file, file.size - (library_require(&library, &ignored) ? count_trailing_bytes(file) : 0));
}

const decoder jxl_decoder = {"JPEG XL", recognise, &library, read_header, decode, after_end};
#else
static optional_library library = {"reading JPEG XL", .package = "libjxl-dev"};
const decoder jxl_decoder = {"JPEG XL", recognise, .library = &library};
#endif
