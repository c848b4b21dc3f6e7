#include "encoder/media/video/extent.h"

enum { MAX_PARTS = 1 << 22 }; // boxes, tags or pages that are followed: half a day of FLV

#define ASF_SIGNATURE "\x30\x26\xb2\x75"

// In a plain MP4, ffmpeg finds a cut by the index. Fragments each have their own, and may repeat the file's header.
static clip_extent mp4_extent(const media_file *file) {
    bool has_index = false, has_fragments = false;
    for (size_t offset = 0, i = 0; i < MAX_PARTS; i++) {
        const span box = file_peek(file, (uint8_t[16]){0}, offset, 16);
        const uint64_t size = span_big(box, 0, 4) == 1 ? span_number(box, 8, 8, true) : span_big(box, 0, 4);
        if (size < 8) break;
        has_fragments |= SPAN_HAS(box, 4, "moof");
        if (size > file->size - offset)
            return has_fragments && (SPAN_HAS(box, 4, "moof") || SPAN_HAS(box, 4, "mdat")) ? EXTENT_CUT : EXTENT_WHOLE;
        if (has_index && !has_fragments && SPAN_HAS(box, 4, "ftyp")) return EXTENT_JOINED;
        has_index |= SPAN_HAS(box, 4, "moov");
        offset += size;
    }
    return EXTENT_WHOLE;
}

// Each tag has a kind and the size of its data, and comes after the size of the one before.
static clip_extent flv_extent(const media_file *file, span start) {
    enum { LINK_BYTES = 4, HEADER_BYTES = 11, SOUND = 8, VIDEO = 9 };
    for (size_t offset = (size_t)span_big(start, 5, 4) + LINK_BYTES, i = 0; i < MAX_PARTS; i++) {
        const span tag = file_peek(file, (uint8_t[HEADER_BYTES]){0}, offset, HEADER_BYTES);
        if (SPAN_HAS(tag, 0, "FLV\1")) return EXTENT_JOINED;
        if (!tag.size || span_big(tag, 8, 3) || !*tag.data) break; // its stream's number is always 0
        offset += HEADER_BYTES + span_big(tag, 1, 3);
        if (offset > file->size) return *tag.data == SOUND || *tag.data == VIDEO ? EXTENT_CUT : EXTENT_WHOLE;
        offset += LINK_BYTES;
    }
    return EXTENT_WHOLE;
}

// A page's header ends with the number of its segments, and their sizes follow.
static clip_extent ogg_extent(const media_file *file) {
    enum { HEADER_BYTES = 27, MAX_SEGMENTS = 255 };
    uint8_t bytes[HEADER_BYTES + MAX_SEGMENTS];
    for (size_t offset = 0, i = 0; i < MAX_PARTS; i++) {
        const span page = file_peek(file, bytes, offset, sizeof bytes);
        if (!SPAN_HAS(page, 0, "OggS")) break;
        const size_t segments = span_big(page, HEADER_BYTES - 1, 1);
        offset += HEADER_BYTES + segments;
        for (size_t s = 0; s < segments; s++) offset += span_big(page, HEADER_BYTES + s, 1);
        if (offset > file->size) return EXTENT_CUT;
    }
    return EXTENT_WHOLE;
}

// A file that was written down a pipe is marked as a broadcast, and states no size.
static clip_extent asf_extent(const media_file *file, span start) {
    enum { SIZE = 40, FLAGS = 88, BROADCAST = 1 };
    const span properties = SPAN_FIND(start, "\xa1\xdc\xab\x8c\x47\xa9\xcf\x11");
    const uint64_t size = span_number(properties, SIZE, 8, false);
    if (!size || span_little(properties, FLAGS, 4) & BROADCAST) return EXTENT_WHOLE;
    if (size > file->size) return EXTENT_CUT;
    return SPAN_HAS(file_peek(file, (uint8_t[4]){0}, size, 4), 0, ASF_SIGNATURE) ? EXTENT_JOINED : EXTENT_WHOLE;
}

// A file that was written down a pipe states the largest size.
static clip_extent avi_extent(const media_file *file, span start) {
    const uint32_t size = span_little(start, 4, 4);
    return size != UINT32_MAX && size > file->size ? EXTENT_CUT : EXTENT_WHOLE;
}

clip_extent extent_of(const media_file *file) {
    uint8_t bytes[4096];
    const span start = file_peek(file, bytes, 0, sizeof bytes);
    if (SPAN_HAS(start, 4, "ftyp")) return mp4_extent(file);
    if (SPAN_HAS(start, 0, "FLV\1")) return flv_extent(file, start);
    if (SPAN_HAS(start, 0, "OggS")) return ogg_extent(file);
    if (SPAN_HAS(start, 0, ASF_SIGNATURE)) return asf_extent(file, start);
    return SPAN_HAS(start, 8, "AVI LIST") ? avi_extent(file, start) : EXTENT_WHOLE;
}
