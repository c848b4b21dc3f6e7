// Tells a file's format by its content, holds it to the limits, and has its decoder paint the canvas.
#include "encoder/media/image/image.h"

#include "encoder/media/image/decoder.h"

#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

// TGA has no signature, so it comes last.
static const decoder *const decoders[] = {&jpeg_decoder, &png_decoder,  &bmp_decoder,  &gif_decoder, &pnm_decoder,
                                          &webp_decoder, &tiff_decoder, &heif_decoder, &jxl_decoder, &jpeg2000_decoder,
                                          &psd_decoder,  &ico_decoder,  &tga_decoder};
enum { DECODERS = sizeof decoders / sizeof decoders[0] };

static const decoder *find_decoder(span file) {
    for (int i = 0; i < DECODERS; i++)
        if (decoders[i]->recognise(file)) return decoders[i];
    return NULL;
}

bool image_has_signature(const uint8_t *file, size_t size) { return find_decoder((span){file, size}); }

bool image_is_joined(const uint8_t *file, size_t size) {
    const decoder *first = find_decoder((span){file, size});
    span rest = first && first->after_end ? first->after_end((span){file, size}) : (span){0};
    for (; rest.size; rest = span_from(rest, 1)) {
        const decoder *next = find_decoder(rest);
        if (next && next != &tga_decoder) return true;
        if (*rest.data && !isspace(*rest.data)) break;
    }
    return false;
}

// Says what a file is that no decoder knows.
static bool fail_unknown(failure *why, span file) {
    if (file.size == 0) return fail(why, "the file is empty; copy or download it again");
    if (SPAN_HAS(file, 0, "version https://git-lfs"))
        return fail(why, "this is a Git LFS pointer, not an image; run `git lfs pull`");
    if (SPAN_HAS(file, 0, "%PDF"))
        return fail(why, "this is a PDF, and one image is needed; name a page, or end its name in .pdf");
    if (SPAN_HAS(file, 4, "ftyp") || SPAN_HAS(file, 0, "\x1a\x45\xdf\xa3"))
        return fail(why, "this seems to be a video; give it as a file whose name ends like one, such as .mp4");

    const span start = span_part(file, 0, 512);
    if (SPAN_FIND(start, "<html").size || SPAN_FIND(start, "<HTML").size || SPAN_HAS(file, 0, "<!DOCTYPE html") ||
        SPAN_HAS(file, 0, "<!doctype html"))
        return fail(why, "this is an HTML page, not an image; download the image again");
    if (SPAN_FIND(start, "<svg").size) return fail_unsupported(why, "an SVG drawing");
    return fail(why, "not an image in a format that glmvis reads (%s)", image_formats());
}

bool image_within_limits(int64_t width, int64_t height, failure *why) {
    if (width < 1 || height < 1) return fail(why, "the image has no pixels");
    if (width <= MAX_IMAGE_SIDE && height <= MAX_IMAGE_SIDE && width * height <= MAX_IMAGE_PIXELS) return true;
    return fail(why, "%lld x %lld pixels is past the limit of %d megapixels, or %d on a side; scale it down first",
                (long long)width, (long long)height, MAX_IMAGE_PIXELS / 1000000, MAX_IMAGE_SIDE);
}

bool decoder_read_header(const decoder *format, image_source *source, failure *why) {
    source->header = (image_header){.orientation = UPRIGHT};
    return (!format->library || library_require(format->library, why)) && format->read_header(source, why) &&
           image_within_limits(source->header.width, source->header.height, why);
}

static bool read_header(const decoder **format, image_source *source, failure *why) {
    if (source->file.size > MAX_IMAGE_FILE_BYTES && !source->directory)
        return fail(why, "the file is past the limit of %zu GiB for an image", MAX_IMAGE_FILE_BYTES >> 30);
    *format = find_decoder(source->file);
    return *format ? decoder_read_header(*format, source, why) : fail_unknown(why, source->file);
}

static bool make_plan(image_plan *plan, layout *sizes, const image_source *source, int frames, failure *why) {
    const image_header *header = &source->header;
    const bool turned = orientation_swaps_axes(header->orientation);
    const int width = (int)(turned ? header->height : header->width);
    const int height = (int)(turned ? header->width : header->height);
    if (!layout_choose(sizes, width, height, frames, source->options->min_tokens, source->options->max_tokens, why))
        return false;
    const size_t decoding = (size_t)width * height * header->bytes_per_pixel;
    *plan = (image_plan){width,
                         height,
                         sizes->canvas_width,
                         sizes->canvas_height,
                         decoding + painter_bytes(sizes, header->orientation),
                         header->deep,
                         header->deep || header->is_revised};
    return true;
}

bool image_inspect_page(image_plan *plan, const uint8_t *file, size_t size, uint64_t directory,
                        const image_options *options, failure *why) {
    image_source source = {{file, size}, directory, .options = options};
    const decoder *format = NULL;
    layout sizes;
    return read_header(&format, &source, why) && make_plan(plan, &sizes, &source, 2, why);
}

bool image_inspect(image_plan *plan, const uint8_t *file, size_t size, const image_options *options, failure *why) {
    return image_inspect_page(plan, file, size, 0, options, why);
}

static uint8_t *load(image_plan *plan, image_source source, int frames, failure *why) {
    const decoder *format = NULL;
    layout sizes;
    if (!read_header(&format, &source, why) || !make_plan(plan, &sizes, &source, frames, why)) return NULL;
    painter *out = painter_open(&sizes, source.header.orientation, why);
    return out ? painter_finish(out, format->decode(out, &source, why)) : NULL;
}

uint8_t *image_load_page(image_plan *plan, const uint8_t *file, size_t size, uint64_t directory,
                         const image_options *options, failure *why) {
    return load(plan, (image_source){{file, size}, directory, .options = options}, 2, why);
}

uint8_t *image_load_frame(image_plan *plan, const uint8_t *file, size_t size, int frames, const image_options *options,
                          failure *why) {
    return load(plan, (image_source){{file, size}, .options = options}, frames, why);
}

bool image_load(canvas *out, image_plan *plan, const uint8_t *file, size_t size, const image_options *options,
                failure *why) {
    const uint8_t *frame = image_load_frame(plan, file, size, 2, options, why);
    if (frame) *out = (canvas){{frame, frame}, plan->canvas_width, plan->canvas_height};
    return frame != NULL;
}

void canvas_free(canvas *pixels) {
    if (pixels->frames[1] != pixels->frames[0]) free((void *)pixels->frames[1]);
    free((void *)pixels->frames[0]);
    *pixels = (canvas){0};
}

bool has_extension(const char *name, const char *const *extensions) {
    const char *dot = strrchr(name, '.');
    for (; dot && *extensions; extensions++)
        if (strcasecmp(dot + 1, *extensions) == 0) return true;
    return false;
}

bool image_has_extension(const char *name) {
    static const char *const extensions[] = {"jpg", "jpeg", "jpe", "jfif", "mpo",  "png",  "apng", "bmp",  "gif",
                                             "pnm", "ppm",  "pgm", "pbm",  "webp", "tif",  "tiff", "heic", "heif",
                                             "hif", "avif", "dib", "btf",  "tf8",  "ptif", "jxl",  "jp2",  "j2k",
                                             "j2c", "jpx",  "jpf", "jpc",  "psd",  "ico",  "cur",  "tga",  NULL};
    return has_extension(name, extensions);
}

static char format_names[128];

static void list_formats(void) {
    failure ignored;
    for (int i = 0, length = 0; i < DECODERS; i++)
        if (!decoders[i]->library || library_require(decoders[i]->library, &ignored))
            length += snprintf(format_names + length, sizeof format_names - length, "%s%s", length ? ", " : "",
                               decoders[i]->name);
}

const char *image_formats(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_formats);
    return format_names;
}
