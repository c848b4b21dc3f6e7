// Counts a clip's frames from its packets, without decoding them: a header's count is missing or wrong too often.
#include "encoder/media/video/probe.h"

#include "base/mapping.h"
#include "encoder/media/image/image.h"
#include "encoder/media/image/orientation.h"
#include "encoder/media/video/ffmpeg.h"
#include "encoder/media/video/sampling.h"

#include <math.h>
#include <stdlib.h>

// Times are in ticks of the stream's clock.
typedef struct {
    double width, height, decoded_frames;
    double tick[2], rate[2]; // fractions
    double matrix[2][2];     // from stored to displayed coordinates
    bool interlaced;
    double shown_at, decoded_at, duration; // of the packet being read
    double packets, start, last, end;
    bool rough_times; // some packet tells when it is decoded, but not when it is shown
    bool past_packets;
    double stated_seconds; // of the whole file, by its header
} report;

// If the line starts with `key`, reads up to `count` numbers from it. "N/A" leaves them alone.
static void read_numbers(double *out, int count, const char *line, const char *key) {
    if (strncmp(line, key, strlen(key)) != 0) return;
    const char *next = line + strlen(key);
    for (int i = 0; i < count; i++) {
        char *end;
        const double value = strtod(next, &end);
        if (end == next) return;
        out[i] = value;
        next = end + (*end == '/');
    }
}

// The flags come last of a packet's lines. D marks one that an edit list hides.
static void count_packet(report *self, const char *flags) {
    if (!strchr(flags, 'D')) {
        const double time = isnan(self->shown_at) ? self->decoded_at : self->shown_at;
        self->packets++;
        self->rough_times |= isnan(self->shown_at);
        self->start = fmin(self->start, time);
        self->last = fmax(self->last, time);
        self->end = fmax(self->end, time + self->duration);
    }
    self->shown_at = self->decoded_at = NAN;
}

static void read_line(report *self, const char *line) {
    read_numbers(&self->shown_at, 1, line, "pts=");
    read_numbers(&self->decoded_at, 1, line, "dts=");
    self->past_packets |= strcmp(line, "[FORMAT]\n") == 0;
    read_numbers(self->past_packets ? &self->stated_seconds : &self->duration, 1, line, "duration=");
    if (strncmp(line, "flags=", 6) == 0) count_packet(self, line + 6);
    read_numbers(&self->width, 1, line, "width=");
    read_numbers(&self->height, 1, line, "height=");
    read_numbers(self->tick, 2, line, "time_base=");
    read_numbers(self->rate, 2, line, "avg_frame_rate=");
    read_numbers(&self->decoded_frames, 1, line, "nb_read_frames=");
    read_numbers(self->matrix[0], 2, line, "00000000:");
    read_numbers(self->matrix[1], 2, line, "00000001:");
    if (strncmp(line, "field_order=", 12) == 0) self->interlaced = line[12] == 't' || line[12] == 'b';
}

static bool ask(report *out, const char *path, bool decode, failure *why) {
    static const char entries[] = "packet=pts,dts,duration,flags:stream_side_data=displaymatrix:format=duration:"
                                  "stream=width,height,time_base,avg_frame_rate,field_order,nb_read_frames";
    const char *arguments[] = {
        "-select_streams", "V:0", "-show_entries", entries, decode ? "-count_frames" : NULL, "-threads", "0", NULL};
    ffmpeg probe;
    if (!ffmpeg_start(&probe, "ffprobe", arguments, path, (const char *[]){NULL}, why)) return false;
    *out =
        (report){.matrix = {{1, 0}, {0, 1}}, .shown_at = NAN, .decoded_at = NAN, .start = NAN, .last = NAN, .end = NAN};
    for (char line[256]; fgets(line, sizeof line, probe.output);) read_line(out, line);
    return ffmpeg_finish(&probe, why);
}

// To the nearest quarter turn.
static int orientation_of(const report *in) {
    const double a = in->matrix[0][0], b = in->matrix[0][1], c = in->matrix[1][0], d = in->matrix[1][1];
    if (fabs(a) >= fabs(b)) return d >= 0 ? (a >= 0 ? UPRIGHT : 2) : (a < 0 ? 3 : 4);
    return b > 0 ? (c > 0 ? 5 : 6) : (c < 0 ? 7 : 8);
}

// The header's rate if the packets bear it out, since it is exact where their times are rounded.
static double average_rate(const report *in, double frames) {
    const double stated = in->rate[0] / in->rate[1];
    // Without a duration to go by, the last frame lasts as long as the others do on average.
    const bool has_end = (in->duration > 0 && !in->rough_times) || frames < 2;
    const double ticks = has_end ? in->end - in->start : (in->last - in->start) * frames / (frames - 1);
    if (!(ticks > 0)) return stated;
    const double stated_ticks = frames / stated * in->tick[1] / in->tick[0];
    const double leeway = in->rough_times ? 4 * ticks / frames : 2; // a few reordered frames, or two roundings
    return fabs(stated_ticks - ticks) < leeway ? stated : frames * in->tick[1] / (ticks * in->tick[0]);
}

// The readers of AVI, FLV and ASF pass over the zeros that an unfinished download ends in. A whole file may end in
// zeros, or have sound that outlasts its picture, so it takes both signs.
static bool is_unfinished(const report *in, const char *path) {
    static const char zeros[4096];
    const double seconds = (in->end - in->start) * in->tick[0] / in->tick[1];
    mapping file;
    failure ignored;
    if (!(in->stated_seconds > seconds + 1) || !mapping_open(&file, path, &ignored)) return false;
    const bool ends_in_zeros =
        span_matches((span){file.bytes, file.size}, file.size - sizeof zeros, zeros, sizeof zeros);
    mapping_close(&file);
    return ends_in_zeros;
}

bool probe_clip(clip_facts *out, const char *path, failure *why) {
    report found;
    // An interlaced clip may have a packet for each field, so its frames are counted by decoding.
    if (!ask(&found, path, false, why) || (found.interlaced && !ask(&found, path, true, why))) return false;
    const double frames = found.interlaced ? found.decoded_frames : found.packets, fps = average_rate(&found, frames);
    if (frames < 1 || found.width < 1 || found.height < 1) return fail(why, "the file holds no video frames");
    if (is_unfinished(&found, path))
        return fail(why, "the video is cut short, and ends in zeros; copy or download it again");
    if (!(fps > 0 && isfinite(fps))) return fail(why, "the video has no frame rate; convert it to MP4");
    if (frames > MAX_CLIP_FRAMES)
        return fail(why, "the video is past the limit of %d frames; split it", MAX_CLIP_FRAMES);
    if (!image_within_limits((int64_t)found.width, (int64_t)found.height, why)) return false;
    *out = (clip_facts){(int)found.width, (int)found.height, orientation_of(&found), (int)frames, fps};
    return true;
}
