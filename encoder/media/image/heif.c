// HEIC and AVIF through libheif. The image is turned as the container says; by the standard, the EXIF orientation in
// such a file only repeats that.
#include "encoder/media/image/boxes.h"
#include "encoder/media/image/decoder.h"

#include <stdlib.h>
#include <sys/param.h>

#define PACKAGE "libheif-dev (1.14 or later)"

// Video shares the container, so the brands decide: the main one at 8, and the compatible ones from 16.
static bool recognise(span file) {
    static const char *const brands[] = {"heic", "heix", "heim", "heis", "hevc",
                                         "hevx", "mif1", "msf1", "avif", "avis"};
    if (!SPAN_HAS(file, 4, "ftyp")) return false;
    const span box = span_part(span_part(file, 0, span_big(file, 0, 4)), 0, 256);
    for (size_t offset = 8; offset < box.size; offset += 4)
        for (size_t i = 0; i < sizeof brands / sizeof brands[0]; i++)
            if (span_matches(box, offset, brands[i], 4)) return true;
    return false;
}

#if __has_include(<libheif/heif.h>)
#include <libheif/heif.h>
#endif

#if LIBHEIF_NUMERIC_VERSION >= 0x010e0000 // 1.14, which has plug-ins
#define FUNCTIONS(X)                                                                                                   \
    X(heif_init)                                                                                                       \
    X(heif_context_alloc)                                                                                              \
    X(heif_context_free)                                                                                               \
    X(heif_context_read_from_memory_without_copy)                                                                      \
    X(heif_context_get_primary_image_handle)                                                                           \
    X(heif_image_handle_release)                                                                                       \
    X(heif_image_handle_get_width)                                                                                     \
    X(heif_image_handle_get_height)                                                                                    \
    X(heif_image_handle_has_alpha_channel)                                                                             \
    X(heif_image_handle_is_premultiplied_alpha)                                                                        \
    X(heif_decoding_options_alloc)                                                                                     \
    X(heif_decoding_options_free)                                                                                      \
    X(heif_decode_image)                                                                                               \
    X(heif_image_get_width)                                                                                            \
    X(heif_image_get_height)                                                                                           \
    X(heif_image_get_plane)                                                                                            \
    X(heif_image_release)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;

static void load_plugins(void) { api.heif_init(NULL); }

static optional_library library = {"reading HEIC or AVIF",  PACKAGE, "libheif.so.1",
                                   FUNCTIONS(LIBRARY_NAME), &api,    .start = load_plugins};

typedef struct {
    struct heif_context *context;
    struct heif_image_handle *primary;
    struct heif_image *image;
    int orientation; // what is left for the painter to do
    uint8_t *mended;
} reader;

static void close_reader(reader *self) {
    if (self->image) api.heif_image_release(self->image);
    if (self->primary) api.heif_image_handle_release(self->primary);
    if (self->context) api.heif_context_free(self->context);
    free(self->mended);
}

static bool succeeded(struct heif_error error, failure *why) {
    if (error.code == heif_error_Ok) return true;
    if (error.subcode == heif_suberror_Unsupported_codec || error.code == heif_error_Plugin_loading_error)
        return fail(
            why, "libheif lacks the codec; install libheif-plugin-libde265 for HEIC or libheif-plugin-dav1d for AVIF");
    if (error.subcode == heif_suberror_Security_limit_exceeded)
        return fail(why, "the image is past a limit of libheif (%s); scale it down first", error.message);
    if (error.code == heif_error_Unsupported_feature || error.code == heif_error_Unsupported_filetype)
        return fail(why, "libheif cannot read this file (%s); convert it to PNG or JPEG", error.message);
    return fail_damaged(why, "HEIC or AVIF", error.message);
}

// Makes `file` a copy that may be changed, unless it is one.
static bool copy_file(reader *self, span *file, failure *why) {
    if (self->mended) return true;
    self->mended = malloc(file->size);
    if (!self->mended) return fail_out_of_memory(why);
    file->data = memcpy(self->mended, file->data, file->size);
    return true;
}

// libavif has marked only the colours as turned, and libheif then drops the alpha or leaves it behind. So it gets
// a copy of such an AVIF that is not turned.
static bool take_over_turning(reader *self, span *file, failure *why) {
    self->orientation = SPAN_HAS(*file, 8, "avi") ? MAX(boxes_orientation(*file), UPRIGHT) : UPRIGHT;
    if (self->orientation == UPRIGHT) return true;
    if (!copy_file(self, file, why)) return false;
    boxes_clear_rotations(self->mended, file->size);
    return true;
}

static bool read_boxes(reader *self, span file, failure *why) {
    if (self->context) api.heif_context_free(self->context);
    self->context = api.heif_context_alloc();
    return succeeded(api.heif_context_read_from_memory_without_copy(self->context, file.data, file.size, NULL), why);
}

// libheif rejects a file for a fault in its metadata, and before 1.18 for the tone map in an iPhone's photograph.
static bool read_boxes_without_metadata(reader *self, span file, failure *why) {
    if (!copy_file(self, &file, why)) return false;
    boxes_remove_metadata(self->mended, file.size);
    return read_boxes(self, file, why);
}

static bool open_reader(reader *self, span file, failure *why) {
    if (boxes_are_cut(file)) return fail_cut(why, "HEIC or AVIF"); // libheif misses a cut that spares the image
    return take_over_turning(self, &file, why) &&
           (read_boxes(self, file, why) || read_boxes_without_metadata(self, file, why)) &&
           succeeded(api.heif_context_get_primary_image_handle(self->context, &self->primary), why);
}

static bool read_header(image_source *source, failure *why) {
    image_header *out = &source->header;
    reader self = {0};
    const bool opened = open_reader(&self, source->file, why);
    if (opened) {
        out->width = api.heif_image_handle_get_width(self.primary);
        out->height = api.heif_image_handle_get_height(self.primary);
        out->orientation = self.orientation;
        out->bytes_per_pixel = 16; // libheif makes a copy for each step of converting and turning
    }
    close_reader(&self);
    return opened;
}

static bool paint(painter *out, reader *self, const image_source *source, failure *why) {
    if (boxes_have_hole(source->file)) return fail_damaged(why, "HEIC or AVIF", "a part of it is all zeros");
    if (boxes_crop_spares_alpha(source->file)) // libheif would drop the alpha, or stretch it
        return fail_unsupported(why, "an AVIF whose colours are cropped and whose alpha is not");
    const bool alpha = api.heif_image_handle_has_alpha_channel(self->primary);
    struct heif_decoding_options *options = api.heif_decoding_options_alloc();
    options->convert_hdr_to_8bit = true;
    options->ignore_transformations = source->header.orientation != UPRIGHT;
    const struct heif_error error =
        api.heif_decode_image(self->primary, &self->image, heif_colorspace_RGB,
                              alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB, options);
    api.heif_decoding_options_free(options);
    if (!succeeded(error, why)) return false;

    int stride;
    uint8_t *pixels = api.heif_image_get_plane(self->image, heif_channel_interleaved, &stride);
    const picture whole = {pixels, stride, api.heif_image_get_width(self->image, heif_channel_interleaved),
                           api.heif_image_get_height(self->image, heif_channel_interleaved), alpha ? 4 : 3};
    if (!pixels || whole.width != source->header.width || whole.height != source->header.height)
        return fail_damaged(why, "HEIC or AVIF", "it gives two sizes");
    if (alpha && api.heif_image_handle_is_premultiplied_alpha(self->primary))
        for (int y = 0; y < whole.height; y++) unpremultiply(pixels + y * whole.stride, whole.width, 4);
    picture_paint(out, &whole, source->options);
    return true;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    reader self = {0};
    const bool painted = open_reader(&self, source->file, why) && paint(out, &self, source, why);
    close_reader(&self);
    return painted;
}

const decoder heif_decoder = {"HEIC, AVIF", recognise, &library, read_header, decode, boxes_after_end};
#else
static optional_library library = {"reading HEIC or AVIF", .package = PACKAGE};
const decoder heif_decoder = {"HEIC, AVIF", recognise, .library = &library};
#endif
