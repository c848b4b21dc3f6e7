#include "encoder/media/video/container.h"

#include "encoder/media/image/boxes.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_INDEX_BYTES = 256 << 20,  // an MP4's index takes a few MB an hour
    MAX_TOP_BOXES = 4096,         // before it
    MATROSKA_HEAD_BYTES = 1 << 20 // the tracks come before the frames
};

// Narrows `out`, which is the whole frame, if the edges leave a part of it.
static bool take_crop(container_crop *out, double left, double top, double width, double height) {
    const rectangle all = out->shown;
    if (!(left >= 0 && top >= 0 && width >= 1 && height >= 1 && left + width <= all.width &&
          top + height <= all.height))
        return false;
    out->shown = (rectangle){(int)left, (int)top, (int)width, (int)height};
    return out->shown.width < all.width || out->shown.height < all.height;
}

static double fraction(span box, size_t index) {
    return (double)(int32_t)span_big(box, 8 * index, 4) / span_big(box, 8 * index + 4, 4);
}

// The clean aperture has a width, a height, and the offset of its centre. Returns whether the track is the one.
static bool read_mp4_track(container_crop *out, span track) {
    enum { FIRST_ENTRY = 8, SIZE_IN_ENTRY = 32, BOXES_IN_ENTRY = 86 };
    const span media = box_content(track, "mdia");
    const span table = box_content(box_content(box_content(media, "minf"), "stbl"), "stsd");
    const span entry = span_part(table, FIRST_ENTRY, span_big(table, FIRST_ENTRY, 4));
    const double full_width = span_big(entry, SIZE_IN_ENTRY, 2), full_height = span_big(entry, SIZE_IN_ENTRY + 2, 2);
    if (!SPAN_HAS(box_content(media, "hdlr"), 8, "vide") || full_width != out->shown.width ||
        full_height != out->shown.height)
        return false;
    const span boxes = span_from(entry, BOXES_IN_ENTRY), aperture = box_content(boxes, "clap");
    const double width = rint(fraction(aperture, 0)), height = rint(fraction(aperture, 1));
    if (!take_crop(out, floor((full_width - width) / 2 + fraction(aperture, 2)),
                   floor((full_height - height) / 2 + fraction(aperture, 3)), width, height))
        return true;
    // Without a stated aspect, ffmpeg takes the track's size for that of the whole frame, stretched.
    const span header = box_content(track, "tkhd");
    if (!box_content(boxes, "pasp").size && span_big(header, header.size - 8, 2) == width &&
        span_big(header, header.size - 4, 2) == height)
        out->pixel_aspect = 1;
    return true;
}

static void read_mp4(container_crop *out, span index) {
    for (span box = box_content(index, "moov"); box.size; box = box_next(box))
        if (SPAN_HAS(box, 4, "trak") && read_mp4_track(out, box_content(box, "trak"))) return;
}

// Returns its size, or 0.
static size_t locate_mp4_index(size_t *offset, const media_file *file) {
    *offset = 0;
    for (int i = 0; i < MAX_TOP_BOXES; i++) {
        const span box = file_peek(file, (uint8_t[16]){0}, *offset, 16);
        const uint64_t size = box_stated_size(box);
        if (size < 8 || size > file->size - *offset) return 0;
        if (SPAN_HAS(box, 4, "moov")) return MIN(size, MAX_INDEX_BYTES);
        *offset += size;
    }
    return 0;
}

enum {
    EBML_SEGMENT = 0x18538067,
    EBML_TRACKS = 0x1654ae6b,
    EBML_TRACK = 0xae,
    EBML_VIDEO = 0xe0,
    EBML_WIDTH = 0xb0,
    EBML_HEIGHT = 0xba,
    EBML_CROP_BOTTOM = 0x54aa,
    EBML_CROP_TOP = 0x54bb,
    EBML_CROP_LEFT = 0x54cc,
    EBML_CROP_RIGHT = 0x54dd,
    EBML_DISPLAY_WIDTH = 0x54b0,
    EBML_DISPLAY_HEIGHT = 0x54ba,
};

// An element's id and its size each start with a set bit, whose place tells their length.
static size_t ebml_length(span number) { return __builtin_clz(span_big(number, 0, 1) << 24 | 1u << 24) + 1; }

// The content of the next element that has this id. Takes all up to its end off `rest`.
static span ebml_next(span *rest, uint32_t id) {
    while (rest->size) {
        const size_t id_bytes = ebml_length(*rest), size_bytes = ebml_length(span_from(*rest, id_bytes));
        const uint64_t size = span_number(*rest, id_bytes, size_bytes, true) & (((uint64_t)1 << 7 * size_bytes) - 1);
        const bool is_wanted = span_number(*rest, 0, id_bytes, true) == id;
        const span content = span_part(*rest, id_bytes + size_bytes, size);
        *rest = span_from(*rest, id_bytes + size_bytes + size);
        if (is_wanted) return content;
    }
    return *rest;
}

static span ebml_find(span elements, uint32_t id) { return ebml_next(&elements, id); }

static double ebml_number(span elements, uint32_t id) {
    const span content = ebml_find(elements, id);
    return (double)span_number(content, 0, MIN(content.size, 8), true);
}

// The displayed size is that of what the crop leaves.
static void read_matroska(container_crop *out, span head) {
    for (span tracks = ebml_find(ebml_find(head, EBML_SEGMENT), EBML_TRACKS); tracks.size;) {
        const span video = ebml_find(ebml_next(&tracks, EBML_TRACK), EBML_VIDEO);
        if (ebml_number(video, EBML_WIDTH) != out->shown.width || ebml_number(video, EBML_HEIGHT) != out->shown.height)
            continue;
        const double left = ebml_number(video, EBML_CROP_LEFT), top = ebml_number(video, EBML_CROP_TOP);
        const double width = out->shown.width - left - ebml_number(video, EBML_CROP_RIGHT);
        const double height = out->shown.height - top - ebml_number(video, EBML_CROP_BOTTOM);
        const double shape = ebml_number(video, EBML_DISPLAY_WIDTH) / ebml_number(video, EBML_DISPLAY_HEIGHT);
        if (take_crop(out, left, top, width, height) && isnormal(shape)) out->pixel_aspect = shape * height / width;
        return;
    }
}

bool container_find_crop(container_crop *out, const media_file *file, int width, int height, failure *why) {
    *out = (container_crop){.shown = {0, 0, width, height}};
    const bool is_matroska = SPAN_HAS(file_peek(file, (uint8_t[4]){0}, 0, 4), 0, "\x1a\x45\xdf\xa3");
    size_t offset = 0;
    const size_t size = is_matroska ? MATROSKA_HEAD_BYTES : locate_mp4_index(&offset, file);
    uint8_t *bytes = malloc(size + 1);
    if (!bytes) return fail_out_of_memory(why);
    (is_matroska ? read_matroska : read_mp4)(out, file_peek(file, bytes, offset, size));
    free(bytes);
    return true;
}
