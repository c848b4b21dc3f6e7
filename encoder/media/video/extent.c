#include "encoder/media/video/extent.h"

#include "encoder/media/image/boxes.h"

#include <stdlib.h>

enum { MAX_PARTS = 1 << 22 }; // boxes, tags or pages that are followed: half a day of FLV
enum { Y4M_LINE_BYTES = 256 };

#define Y4M_SIGNATURE "YUV4MPEG2 "
#define ASF_SIGNATURE "\x30\x26\xb2\x75"

// The decoding time of the latest fragment that begins with one track.
typedef struct {
    uint32_t track; // 0 before the first
    uint64_t time;
} fragment_clock;

// Returns false if the clock runs back, or stands still across a header. ffmpeg drops the frames that then overlap.
static bool advance_clock(fragment_clock *clock, const media_file *file, size_t offset, bool follows_header) {
    uint8_t bytes[256];
    const span track = box_content(span_from(file_peek(file, bytes, offset, sizeof bytes), 8), "traf");
    const span start = box_content(track, "tfdt");
    const fragment_clock next = {span_big(box_content(track, "tfhd"), 4, 4),
                                 span_number(start, 4, span_big(start, 0, 1) ? 8 : 4, true)};
    if (!start.size || (clock->track && clock->track != next.track)) return true;
    const bool advances = !clock->track || next.time > clock->time || (next.time == clock->time && !follows_header);
    *clock = next;
    return advances;
}

// In a plain MP4, ffmpeg finds a cut by the index. Fragments each have their own, and may repeat the file's header.
static clip_extent mp4_extent(const media_file *file) {
    bool has_index = false, has_fragments = false, follows_header = false;
    fragment_clock clock = {0};
    for (size_t offset = 0, i = 0; i < MAX_PARTS; i++) {
        const span box = file_peek(file, (uint8_t[16]){0}, offset, 16);
        const uint64_t size = box_stated_size(box);
        if (size < 8) break;
        const bool is_fragment = SPAN_HAS(box, 4, "moof"), is_index = SPAN_HAS(box, 4, "moov");
        has_fragments |= is_fragment;
        if (size > file->size - offset)
            return has_fragments && (is_fragment || SPAN_HAS(box, 4, "mdat")) ? EXTENT_CUT : EXTENT_WHOLE;
        if (has_index && !has_fragments && SPAN_HAS(box, 4, "ftyp")) return EXTENT_JOINED;
        if (is_fragment && !advance_clock(&clock, file, offset, follows_header)) return EXTENT_JOINED;
        follows_header = is_index || (follows_header && !is_fragment);
        has_index |= is_index;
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

static size_t y4m_number(const char *header, const char *key) {
    const char *field = strstr(header, key);
    return field ? (uint16_t)strtoul(field + strlen(key), NULL, 10) : 0;
}

// The colour space is like " C420jpeg", " C444alpha", " C422p10" or " Cmono16". Without one it is 4:2:0.
static size_t y4m_frame_bytes(const char *header) {
    const size_t width = y4m_number(header, " W"), height = y4m_number(header, " H");
    const size_t chroma = strstr(header, " Cmono")       ? 0
                          : strstr(header, " C444alpha") ? 3 * width * height
                          : strstr(header, " C444")      ? 2 * width * height
                          : strstr(header, " C422")      ? 2 * ((width + 1) / 2) * height
                          : strstr(header, " C411")      ? 2 * ((width + 3) / 4) * height
                                                         : 2 * ((width + 1) / 2) * ((height + 1) / 2);
    const bool is_deep = y4m_number(header, " Cmono") > 8 || y4m_number(header, " C420p") > 8 ||
                         y4m_number(header, " C422p") > 8 || y4m_number(header, " C444p") > 8;
    return (width * height + chroma) * (is_deep ? 2 : 1);
}

// Reads a line as text, and returns its length with its end, or 0 if it has none.
static size_t y4m_line(char out[Y4M_LINE_BYTES], const media_file *file, size_t offset) {
    const span bytes = file_peek(file, out, offset, Y4M_LINE_BYTES), end = SPAN_FIND(bytes, "\n");
    const size_t length = end.size ? bytes.size - end.size : 0;
    out[length] = '\0';
    return length + (end.size > 0);
}

// A line of text comes first, and another before each frame. A writer that lays its frames out otherwise is not judged.
static clip_extent y4m_extent(const media_file *file) {
    char line[Y4M_LINE_BYTES];
    size_t offset = y4m_line(line, file, 0);
    const size_t frame_bytes = y4m_frame_bytes(line);
    for (size_t i = 0; i < MAX_PARTS && offset < file->size; i++) {
        const size_t length = y4m_line(line, file, offset);
        const span text = {(const uint8_t *)line, length};
        if (SPAN_HAS(text, 0, Y4M_SIGNATURE)) return EXTENT_JOINED;
        if (!SPAN_HAS(text, 0, "FRAME")) return EXTENT_WHOLE;
        offset += length + frame_bytes;
    }
    return offset > file->size ? EXTENT_CUT : EXTENT_WHOLE;
}

clip_extent extent_of(const media_file *file) {
    uint8_t bytes[4096];
    const span start = file_peek(file, bytes, 0, sizeof bytes);
    if (SPAN_HAS(start, 4, "ftyp")) return mp4_extent(file);
    if (SPAN_HAS(start, 0, "FLV\1")) return flv_extent(file, start);
    if (SPAN_HAS(start, 0, "OggS")) return ogg_extent(file);
    if (SPAN_HAS(start, 0, ASF_SIGNATURE)) return asf_extent(file, start);
    if (SPAN_HAS(start, 0, Y4M_SIGNATURE)) return y4m_extent(file);
    return SPAN_HAS(start, 8, "AVI LIST") ? avi_extent(file, start) : EXTENT_WHOLE;
}
