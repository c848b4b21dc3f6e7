// A clip's frames are counted from its packets, mostly without decoding them: a header's count is wrong too often.
#include "encoder/media/video/probe.h"

#include "encoder/media/image/image.h"
#include "encoder/media/image/orientation.h"
#include "encoder/media/video/extent.h"
#include "encoder/media/video/ffmpeg.h"

#include <math.h>
#include <stdlib.h>

static bool ask(clip_report *out, ffmpeg_report *said, const media_file *file, const char *entries, double pixels,
                failure *why) {
    const char *arguments[] = {"ffprobe", "-select_streams", "V:0", "-show_entries", entries, "-threads", "0", NULL};
    program probe;
    if (!ffmpeg_start(&probe, arguments, file, pixels, (const char *[]){NULL}, why)) return false;
    const bool answered = report_read(out, probe.output, why) && ffmpeg_finish(&probe, said, why);
    program_close(&probe);
    return answered;
}

// To the nearest quarter turn.
static int orientation_of(const clip_report *in) {
    const double a = in->matrix[0][0], b = in->matrix[0][1], c = in->matrix[1][0], d = in->matrix[1][1];
    if (fabs(a) >= fabs(b)) return d >= 0 ? (a >= 0 ? UPRIGHT : 2) : (a < 0 ? 3 : 4);
    return b > 0 ? (c > 0 ? 5 : 6) : (c < 0 ? 7 : 8);
}

// The readers of AVI, FLV and ASF pass over the zeros that an unfinished download ends in. A whole file may end in
// zeros, or have sound that outlasts its picture, so it takes both signs.
static bool is_unfinished(const clip_facts *facts, const media_file *file) {
    uint8_t end[4096];
    return facts->stream.stated_seconds > facts->frames.frames / facts->frames.fps + 1 && file->size >= sizeof end &&
           !span_without_last_zeros(file_peek(file, end, file->size - sizeof end, sizeof end)).size;
}

// As players do, it keeps the height.
static bool find_shape(clip_facts *out, const media_file *file, failure *why) {
    const clip_report *stream = &out->stream;
    container_crop crop;
    if (!image_within_limits((int64_t)stream->width, (int64_t)stream->height, why)) return false;
    out->width = (int)stream->width;
    out->height = (int)stream->height;
    out->orientation = orientation_of(stream);
    if (!container_find_crop(&crop, file, out->width, out->height, why)) return false;
    const double aspect = crop.pixel_aspect ? crop.pixel_aspect : stream->pixel_aspect[0] / stream->pixel_aspect[1];
    out->shown = crop.shown;
    out->shown_width =
        isnormal(aspect) ? (int)fmin(fmax(rint(crop.shown.width * aspect), 1), INT32_MAX) : crop.shown.width;
    return image_within_limits(out->shown_width, out->shown.height, why);
}

static bool fail_as_joined(failure *why) {
    return fail(why, "the file joins recordings of which only the first can be read; give them one by one");
}

// A broadcast stream that goes on well past its last frame may do so with another recorder's numbers for its streams.
// MPEG-TS lists them, so a channel that runs beside the first is not taken for that.
static bool has_no_sequel(const clip_facts *facts, const media_file *file, failure *why) {
    const clip_report *stream = &facts->stream;
    const char *streams = report_is_format(stream, "mpegts") ? "V:0" : report_is_format(stream, "mpeg") ? "V" : NULL;
    if (!streams || !(stream->last_position < 0.99 * (double)file->size)) return true;
    char skipped[32];
    snprintf(skipped, sizeof skipped, "%.0f", stream->last_position);
    const char *arguments[] = {"ffprobe",    "-select_streams",     streams, "-show_entries",
                               "packet=pos", "-skip_initial_bytes", skipped, NULL};
    program probe;
    clip_report rest;
    if (!ffmpeg_start(&probe, arguments, file, 0, (const char *[]){NULL}, why)) return false;
    const bool read = report_read(&rest, probe.output, why) && program_wait(&probe, why) != PROGRAM_KILLED;
    program_close(&probe);
    free(rest.times);
    return read && (!(rest.last_position > stream->last_position && (double)rest.count > 1 + facts->frames.fps) ||
                    fail_as_joined(why));
}

// The frames end long before the packets do, as when a second recording has another codec.
static bool loses_a_recording(const clip_report *packets, const clip_report *frames, const ffmpeg_report *said) {
    return said->errors && frames->last_position < 0.9 * packets->last_position &&
           packets->count > packets->leading + frames->count + 1;
}

static bool find_frames(clip_facts *out, const media_file *file, failure *why) {
    clip_report *packets = &out->stream, frames = {0};
    ffmpeg_report said;
    if (!ask(packets, &said, file, PACKET_ENTRIES, 0, why)) return false;
    if (!*packets->format)
        return fail(why, "the video is damaged, or ffprobe cannot read it (%s); copy it again or convert it to MP4",
                    said.first_error);
    if (!packets->count || packets->width < 1 || packets->height < 1)
        return fail(why, "the file holds no video frames");
    if (said.corrupt_packets && (report_is_format(packets, "avi") || report_is_format(packets, "flv")))
        return fail_as_cut_video(why);
    if (!find_shape(out, file, why)) return false;
    const bool decodes = timeline_needs_frames(packets);
    const bool found =
        (!decodes || ask(&frames, &said, file, FRAME_ENTRIES, report_pixels(packets), why)) &&
        (!decodes || !loses_a_recording(packets, &frames, &said) ||
         fail(why, "the end of the video cannot be decoded; if it joins recordings, give them one by one")) &&
        timeline_make(&out->frames, packets, decodes ? &frames : NULL, why);
    free(frames.times);
    return found;
}

bool probe_clip(clip_facts *out, const media_file *file, failure *why) {
    *out = (clip_facts){0};
    const clip_extent extent = extent_of(file);
    if (extent == EXTENT_CUT) return fail_as_cut_video(why);
    if (extent == EXTENT_JOINED) return fail_as_joined(why);
    const bool found = find_frames(out, file, why) && has_no_sequel(out, file, why);
    free(out->stream.times);
    out->stream.times = NULL;
    return found && (!is_unfinished(out, file) ||
                     fail(why, "the video is cut short, and ends in zeros; copy or download it again"));
}

// Decodes that many packets from a place in the file on.
static bool count_complaints(long *out, const clip_report *stream, const media_file *file, key_place from, long packets,
                             failure *why) {
    char skipped[32], interval[32];
    snprintf(skipped, sizeof skipped, "%.0f", from.position);
    snprintf(interval, sizeof interval, "%%+#%ld", packets);
    const char *arguments[] = {"ffprobe",
                               "-select_streams",
                               "V:0",
                               "-count_frames",
                               "-show_entries",
                               "stream=nb_read_frames",
                               "-skip_initial_bytes",
                               skipped,
                               "-read_intervals",
                               interval,
                               NULL};
    program probe;
    ffmpeg_report said;
    if (!ffmpeg_start(&probe, arguments, file, report_pixels(stream), (const char *[]){NULL}, why) ||
        !ffmpeg_finish(&probe, &said, why))
        return false;
    *out = said.errors + said.concealed;
    return true;
}

// The decoder does not say where damage lies, so the end is decoded with the last packet and without.
bool probe_last_frame(const clip_facts *facts, const media_file *file, failure *why) {
    const clip_report *stream = &facts->stream;
    if (report_is_format(stream, "mov") || report_is_format(stream, "matroska")) return true;
    const bool can_skip = report_is_broadcast(stream) && stream->keys[0].position > 0;
    const key_place from = can_skip ? stream->keys[0] : (key_place){0, (long)stream->count};
    long with = 0, without = 0;
    return count_complaints(&with, stream, file, from, INT32_MAX, why) &&
           count_complaints(&without, stream, file, from, from.packets - 1, why) &&
           (with <= without || fail_as_cut_video(why));
}
