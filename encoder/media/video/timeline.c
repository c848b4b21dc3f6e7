#include "encoder/media/video/timeline.h"

#include <math.h>
#include <stdlib.h>

// In a broadcast stream, ffmpeg too takes a longer gap for a new start of the clock, and not for a still picture.
enum { LONGEST_GAP_SECONDS = 10 };

static double tick_seconds(const clip_report *packets) { return packets->tick[0] / packets->tick[1]; }
static double stated_rate(const clip_report *packets) { return packets->rate[0] / packets->rate[1]; }

static bool is_jump(const clip_report *packets, double step) {
    return step < 0 || (report_is_broadcast(packets) && step * tick_seconds(packets) > LONGEST_GAP_SECONDS);
}

// Frames that are shown before the first packet's may depend on some that were never recorded.
static bool is_irregular(const clip_report *packets) {
    const packet_times *times = packets->times;
    double clock = NAN;
    for (size_t i = 0; i < packets->count; i++) {
        if (is_jump(packets, times[i].decoded - clock) || times[i].shown < times[0].shown) return true;
        if (!isnan(times[i].decoded)) clock = times[i].decoded;
    }
    return packets->leading > 0;
}

static int count_orphans(const clip_report *packets) {
    int count = 0;
    bool is_orphan = false;
    double clock = NAN;
    for (size_t i = packets->leading; report_is_broadcast(packets) && i < packets->count; i++) {
        const packet_times *next = &packets->times[i];
        is_orphan = !next->is_key && (is_orphan || is_jump(packets, next->decoded - clock));
        count += is_orphan;
        if (!isnan(next->decoded)) clock = next->decoded;
    }
    return count;
}

bool timeline_needs_frames(const clip_report *packets) { return packets->interlaced || is_irregular(packets); }

// Some packets may tell when they are decoded, and not when they are shown.
static bool has_rough_times(const clip_report *packets) {
    for (size_t i = 0; i < packets->count; i++)
        if (isnan(packets->times[i].shown)) return true;
    return false;
}

// The header's rate if the frames' span bears it out, since it is exact where their times are rounded.
static double rate_over(const clip_report *packets, double frames, double ticks, bool is_rough) {
    const double stated = stated_rate(packets);
    if (!(ticks > 0)) return stated;
    const double stated_ticks = frames / stated * packets->tick[1] / packets->tick[0];
    const double leeway = is_rough ? 4 * ticks / frames : 2; // a few reordered frames, or two roundings
    return fabs(stated_ticks - ticks) < leeway ? stated : frames * packets->tick[1] / (ticks * packets->tick[0]);
}

// Without a duration to go by, the last frame lasts as long as the others do on average.
static double rate_by_packets(const clip_report *packets, double frames) {
    double start = NAN, last = NAN;
    for (size_t i = 0; i < packets->count; i++) {
        const packet_times *next = &packets->times[i];
        const double time = isnan(next->shown) ? next->decoded : next->shown;
        start = fmin(start, time);
        last = fmax(last, time);
    }
    const bool is_rough = has_rough_times(packets), has_end = (packets->duration > 0 && !is_rough) || frames < 2;
    return rate_over(packets, frames, has_end ? packets->end - start : (last - start) * frames / (frames - 1),
                     is_rough);
}

static int compare_times(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// A stream that may reorder its frames, and whose times do not, may have been copied without them.
static bool order_packets(double *ticks, const clip_report *packets) {
    const bool is_rough = has_rough_times(packets);
    bool is_sound = !is_rough, is_reordered = false;
    for (size_t i = 0; i < packets->count; i++) {
        ticks[i] = is_rough ? packets->times[i].decoded : packets->times[i].shown;
        is_reordered |= i > 0 && ticks[i] < ticks[i - 1];
    }
    if (!is_rough) qsort(ticks, packets->count, sizeof *ticks, compare_times);
    for (size_t i = 1; i < packets->count; i++) is_sound &= ticks[i] > ticks[i - 1];
    return is_sound && (is_reordered || !packets->reordering);
}

// Turns times on the stream's clock into ticks from the first frame. A frame without a time, or after a jump, follows
// the one before by the last step that was known.
static void unwind(double *ticks, int count, const clip_report *packets) {
    double step = 1 / (stated_rate(packets) * tick_seconds(packets)), clock = ticks[0];
    if (!isfinite(step)) step = packets->duration;
    ticks[0] = 0;
    for (int i = 1; i < count; i++) {
        const double gap = ticks[i] - clock;
        const bool is_known = !isnan(gap) && !is_jump(packets, gap);
        clock = isnan(ticks[i]) ? clock + step : ticks[i];
        ticks[i] = ticks[i - 1] + (is_known ? gap : step);
        if (is_known && gap > 0 && gap < 2 * step) step = gap;
    }
}

bool timeline_make(timeline *out, const clip_report *packets, const clip_report *frames, failure *why) {
    const int skipped = frames && packets->leading ? (int)frames->leading : 0;
    const int count = (int)(frames ? frames : packets)->count - skipped;
    *out = (timeline){.frames = count, .is_irregular = frames && is_irregular(packets), .skipped = skipped};
    out->orphans = count_orphans(packets);
    if (count < 1) return fail(why, "the file holds no video frames");
    double *times = out->times = malloc(count * sizeof *times);
    if (!times) return fail_out_of_memory(why);
    for (int i = 0; frames && i < count; i++) times[i] = frames->times[skipped + i].shown;
    out->has_own_times = !frames && order_packets(times, packets);
    out->first_time = times[0] * tick_seconds(packets);
    unwind(times, count, packets);
    out->fps = out->is_irregular ? rate_over(packets, count, times[count - 1] * count / (count - 1), true)
                                 : rate_by_packets(packets, count);
    for (int i = 0; i < count; i++) times[i] *= tick_seconds(packets);
    const bool is_sane = out->fps > 0 && isfinite(out->fps) && isfinite(times[count - 1]);
    return is_sane || fail(why, "the video has no frame rate; convert it to MP4");
}
