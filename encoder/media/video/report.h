// What ffprobe prints of a clip's first video stream, as numbers. Times are in ticks of the stream's clock.
#pragma once
#include "encoder/media/video/tone_map.h"

#include "base/failure.h"

#include <stdio.h>
#include <string.h>

enum { MAX_CLIP_FRAMES = 9999999 };

#define PACKET_ENTRIES                                                                                                 \
    "packet=pts,dts,duration,pos,flags:format=format_name,duration:stream_side_data_list:stream=width,height,time_"    \
    "base,"                                                                                                            \
    "avg_frame_rate,field_order,sample_aspect_ratio,color_transfer,color_primaries,has_b_frames"
#define FRAME_ENTRIES "frame=key_frame,pkt_pos,best_effort_timestamp"

typedef struct {
    double shown, decoded; // either may be NAN
    bool is_key;
} packet_times;

// A key frame's place in the file, and the packets from it on.
typedef struct {
    double position;
    long packets;
} key_place;

typedef struct {
    double width, height, reordering;
    double tick[2], rate[2], pixel_aspect[2]; // fractions
    double matrix[2][2];                      // from stored to displayed coordinates
    bool interlaced, wide_gamut;
    bool crops_itself; // this ffmpeg would apply the container's crop
    transfer_function transfer;
    char format[32];
    double stated_seconds; // of the whole file, by its header

    // The packets in the order of the file, less those that an edit list hides; or the frames in the order of showing.
    packet_times *times;
    size_t count;
    size_t leading;       // before the first key frame, if there is one
    double end, duration; // the latest end of a packet, and the last one's duration
    double last_position; // of a packet in the file, or NAN
    key_place keys[2];    // the last but one, and the last
} clip_report;

static inline double report_pixels(const clip_report *self) { return self->width * self->height * (double)self->count; }

static inline bool report_is_format(const clip_report *self, const char *name) { return !strcmp(self->format, name); }

static inline bool report_is_broadcast(const clip_report *self) {
    return report_is_format(self, "mpegts") || report_is_format(self, "mpeg");
}

// Reads the entries above, in ffprobe's default form. The caller frees out->times, even after a failure.
bool report_read(clip_report *out, FILE *lines, failure *why);
