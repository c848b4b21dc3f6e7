// The merged picture of a Photoshop document, through ffmpeg.
#include "encoder/media/image/by_ffmpeg.h"

#include <stdlib.h>
#include <sys/param.h>

enum { HEADER_BYTES = 26 };
enum { MODE_RGB = 3, MODE_CMYK = 4, MODE_MULTICHANNEL = 7, MODE_LAB = 9 };

// The header is followed by sections, each after its length, and then by the merged picture.
enum { COLOUR_DATA, RESOURCES, LAYERS, MERGED_PICTURE };

static span find_section(span file, int section) {
    span rest = span_from(file, HEADER_BYTES);
    for (int i = 0; i < section; i++) rest = span_from(rest, (size_t)4 + span_big(rest, 0, 4));
    return section == MERGED_PICTURE ? rest : span_part(rest, 4, span_big(rest, 0, 4));
}

// Without "maximize compatibility", Photoshop saves a blank picture, and says so in its version resource.
static bool has_merged_picture(span file) {
    const span version = SPAN_FIND(find_section(file, RESOURCES), "8BIM\x04\x21\0\0");
    return !version.size || span_big(version, 16, 1);
}

// A further channel is alpha if the count of layers is negative, and otherwise a saved selection.
static bool has_alpha(span file) {
    const span layers = find_section(file, LAYERS);
    return (span_big(layers, 0, 4) && span_big(layers, 4, 1) & 0x80) || SPAN_FIND(layers, "8BIMMt16").size;
}

static bool recognise(span file) { return SPAN_HAS(file, 0, "8BPS"); }

static bool read_header(image_source *source, failure *why) {
    const span file = source->file;
    const uint32_t bits = span_big(file, 22, 2), mode = span_big(file, 24, 2);
    if (span_big(file, 4, 2) > 1) return fail_unsupported(why, "Photoshop's large format, PSB,");
    if (find_section(file, MERGED_PICTURE).size <= 2) return fail_cut(why, "PSD");
    if (bits > 16 || mode == MODE_MULTICHANNEL || mode == MODE_LAB)
        return fail_unsupported(why, "a PSD in Lab, multichannel or 32-bit mode");
    if (!has_merged_picture(file)) return fail_unsupported(why, "a PSD that was saved with its layers alone");
    source->header = (image_header){span_big(file, 18, 4), span_big(file, 14, 4), UPRIGHT, FFMPEG_BYTES_PER_PIXEL,
                                    .deep = bits == 16};
    return true;
}

// Photoshop blends the merged picture with white. ImageMagick does not, which shows in a pixel that is too dark for
// that.
static void remove_white(uint8_t *pixels, size_t count) {
    enum { ROUNDING = 2 };
    for (size_t i = 0; i < 4 * count; i++)
        if (i % 4 < 3 && pixels[i] + pixels[i | 3] < 255 - ROUNDING) return;
    for (size_t i = 0; i < count; i++)
        for (int c = 0; c < 3; c++) pixels[4 * i + c] = MAX(pixels[4 * i + c] + pixels[4 * i + 3] - 255, 0);
    unpremultiply(pixels, count, 4);
}

// Copies the runs of one line without the empty ones. Returns the end of the copy.
static uint8_t *copy_runs(uint8_t *out, span line) {
    enum { EMPTY_RUN = 0x80 };
    while (line.size) {
        const span run = span_part(line, 0, *line.data < EMPTY_RUN ? *line.data + 2 : *line.data > EMPTY_RUN ? 2 : 1);
        if (*run.data != EMPTY_RUN) out = mempcpy(out, run.data, run.size);
        line = span_from(line, run.size);
    }
    return out;
}

// ffmpeg refuses saved selections, and the empty run with which ImageMagick ends each line. So it gets a copy without
// them, in `out`, which has room for the file. Returns the size of the copy.
static size_t tidy(uint8_t *out, span file) {
    const uint32_t mode = span_big(file, 24, 2), channels = span_big(file, 12, 2), height = span_big(file, 14, 4);
    const uint32_t kept = MIN(channels, (mode == MODE_CMYK ? 4u : mode == MODE_RGB ? 3 : 1) + has_alpha(file));
    const span merged = find_section(file, MERGED_PICTURE);
    memcpy(out, file.data, file.size);
    out[12] = 0;
    out[13] = kept;
    if (span_big(merged, 0, 2) != 1) return file.size;

    // The length of each line of each channel comes first. ffmpeg passes over those.
    span lines = span_from(merged, 2 + (size_t)2 * channels * height);
    uint8_t *end = out + MIN(file.size, file.size - merged.size + 2 + (size_t)2 * kept * height);
    for (size_t i = 0; i < (size_t)kept * height; i++) {
        const size_t length = span_big(merged, 2 + 2 * i, 2);
        end = copy_runs(end, span_part(lines, 0, length));
        lines = span_from(lines, length);
    }
    return end - out;
}

static uint8_t *read_pixels(const image_source *source, failure *why) {
    uint8_t *copy = malloc(source->file.size);
    if (!copy) {
        fail_out_of_memory(why);
        return NULL;
    }
    const image_source tidied = {{copy, tidy(copy, source->file)}, .header = source->header};
    uint8_t *pixels =
        ffmpeg_decode_image(&tidied, "psd", source->header.deep ? FFMPEG_RGBA_16 : FFMPEG_RGBA, "PSD", why);
    free(copy);
    return pixels;
}

static bool decode(painter *out, const image_source *source, failure *why) {
    uint8_t *pixels = read_pixels(source, why);
    if (!pixels) return false;
    const int width = (int)source->header.width, height = (int)source->header.height;
    const deep_picture deep = {pixels, SAMPLE_U16, width, height, 4, true, .white = UINT16_MAX};
    const bool read = !source->header.deep || levels_apply(&deep, &source->options->levels, why);
    if (read) {
        remove_white(pixels, (size_t)width * height);
        picture_paint(out, &(picture){pixels, (size_t)4 * width, width, height, 4}, source->options);
    }
    free(pixels);
    return read;
}

const decoder psd_decoder = {"PSD", recognise, NULL, read_header, decode, NULL};
