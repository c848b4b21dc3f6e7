// The sampled frames of a clip, from ffmpeg. It has to decode every frame, but turns, converts and sends only those.
#include "encoder/media/image/orientation.h"
#include "encoder/media/image/painter.h"
#include "encoder/media/video/ffmpeg.h"
#include "encoder/media/video/filters.h"
#include "encoder/media/video/source.h"

#include <stdlib.h>
#include <sys/param.h>

enum { BROKEN_ONE_IN = 100 }; // frames, at most

typedef struct {
    frame_source source;
    const media_file *file;
    clip_facts facts;
    sampling chosen;
    layout painted; // from the frames as they arrive, whose pixels need not be square
    program decoder;
    // For HDR.
    tone_map *tones;
    uint16_t *line;
} clip;

static bool prepare_tones(clip *self, failure *why) {
    if (self->facts.stream.transfer == TRANSFER_SDR) return true;
    self->tones = malloc(sizeof *self->tones);
    self->line = calloc(self->painted.width, 3 * sizeof *self->line);
    if (!self->tones || !self->line) return fail_out_of_memory(why);
    tone_map_prepare(self->tones, self->facts.stream.transfer, self->facts.stream.wide_gamut);
    return true;
}

static bool start_decoder(clip *self, failure *why) {
    char *filters = describe_filters(&self->facts, &self->chosen);
    if (!filters) return fail_out_of_memory(why);
    // A filter that was set up anew would count frames from 0 again.
    const char *before[] = {"ffmpeg",
                            "-nostdin",
                            "-nostats",
                            "-copyts",
                            "-noautorotate",
                            "-reinit_filter",
                            "0",
                            self->facts.stream.crops_itself ? "-apply_cropping" : NULL,
                            "codec",
                            NULL};
    const char *after[] = {"-map", "0:V:0", "-vf", filters, "-threads", "1", "-f", "rawvideo", "pipe:1", NULL};
    const bool started = prepare_tones(self, why) && ffmpeg_start(&self->decoder, before, self->file,
                                                                  report_pixels(&self->facts.stream), after, why);
    free(filters);
    return started;
}

static bool read_line(const clip *self, uint8_t *out, size_t width) {
    if (!self->tones) return fread(out, 3, width, self->decoder.output) == width;
    if (fread(self->line, 3 * sizeof *self->line, width, self->decoder.output) != width) return false;
    tone_map_apply(out, self->line, width, self->tones);
    return true;
}

static bool paint(painter *out, const clip *self) {
    for (band next; painter_next(out, &next);)
        for (int y = 0; y < next.lines; y++)
            if (!read_line(self, next.pixels + y * next.stride, next.width)) return false;
    return true;
}

// A sound clip may have packets that give no frame, so those count only if the decoder complains. What comes before
// the first key frame is no damage.
static long count_broken_frames(const clip_facts *facts, const ffmpeg_report *said) {
    const long leading = (long)facts->stream.leading;
    const long lost =
        said->errors && said->decoded >= 0 ? facts->frames.skipped + facts->frames.frames - said->decoded : 0;
    const long broken =
        MAX(MAX(lost, 0) + MAX(said->concealed - facts->frames.skipped, 0), said->failed_frames - leading);
    return MAX(MAX(broken, facts->frames.orphans), said->lost_data && !leading);
}

static bool finish(clip *self, bool has_all_samples, failure *why) {
    ffmpeg_report said;
    if (!ffmpeg_finish(&self->decoder, &said, why)) return false;
    const long broken = count_broken_frames(&self->facts, &said);
    const int frames = self->facts.frames.frames;
    if (broken && !probe_last_frame(&self->facts, self->file, why)) return false;
    if (broken * BROKEN_ONE_IN > frames)
        return fail(why,
                    "the video is damaged: %ld of its %d frames %s broken, and the limit is one in %d; copy it again",
                    broken, frames, broken == 1 ? "is" : "are", BROKEN_ONE_IN);
    if (!has_all_samples)
        return fail(why, "the video is damaged: some of its %d frames cannot be decoded; convert it to MP4", frames);
    if (broken)
        snprintf(self->source.damage, sizeof self->source.damage, "%ld of its %d frames %s broken", broken, frames,
                 broken == 1 ? "is" : "are");
    return true;
}

static uint8_t *read_frame(frame_source *source, int index, failure *why) {
    clip *self = (clip *)source;
    painter *out = index > 0 || start_decoder(self, why) ? painter_open(&self->painted, UPRIGHT, why) : NULL;
    if (!out) return NULL;
    const bool painted = paint(out, self);
    return painter_finish(out, (painted && index + 1 < source->count) || finish(self, painted, why));
}

static double frame_time(const frame_source *source, int index) { return ((const clip *)source)->chosen.times[index]; }

static void close_clip(frame_source *source) {
    clip *self = (clip *)source;
    program_close(&self->decoder);
    free(self->facts.frames.times);
    free(self->tones);
    free(self->line);
    free(self);
}

static void take_as_stored(clip_facts *facts) {
    facts->shown = (rectangle){0, 0, facts->width, facts->height};
    facts->shown_width = facts->width;
    facts->stream.transfer = TRANSFER_SDR;
}

// Chooses the frames. Returns whether the option as_stored would give another result.
static bool choose_frames(clip *self, const video_options *options) {
    clip_facts *facts = &self->facts;
    const timeline *frames = &facts->frames;
    sampling_choose(&self->chosen, frames->frames, frames->fps, options->fps, options->max_frames);
    if (options->as_stored) {
        take_as_stored(facts);
        return false;
    }
    return sampling_follow_times(&self->chosen, frames, options->fps, options->max_frames) ||
           facts->shown.width != facts->width || facts->shown.height != facts->height ||
           facts->shown_width != facts->width || facts->stream.transfer != TRANSFER_SDR;
}

static bool plan(clip *self, const video_options *options, failure *why) {
    const clip_facts *facts = &self->facts;
    if (!probe_clip(&self->facts, self->file, why)) return false;
    if ((long)facts->frames.orphans * BROKEN_ONE_IN > facts->frames.frames)
        return fail(why, "the file joins recordings, and a later one starts between key frames; give them one by one");
    self->source.is_revised = choose_frames(self, options) || facts->frames.is_irregular || facts->stream.crops_itself;
    // The processor repeats the last of an odd count as it samples, so that the repeat shares the budget.
    const int count = self->source.count = self->chosen.count;
    const bool turned = orientation_swaps_axes(facts->orientation);
    if (!layout_choose(&self->source.sizes, turned ? facts->shown.height : facts->shown_width,
                       turned ? facts->shown_width : facts->shown.height, count + count % 2, options->image.min_tokens,
                       options->image.max_tokens, why))
        return false;
    self->painted = self->source.sizes;
    *(turned ? &self->painted.height : &self->painted.width) = facts->shown.width;
    self->source.peak_bytes = painter_bytes(&self->painted, UPRIGHT);
    return true;
}

frame_source *clip_open(media_file *file, const video_options *options, failure *why) {
    clip *self = calloc(1, sizeof *self);
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    self->source = (frame_source){.time = frame_time, .read = read_frame, .close = close_clip};
    self->file = file;
    const bool has_bytes = file->size || fail(why, "the file is empty; copy or download it again");
    if (has_bytes && file_share(file, why) && plan(self, options, why)) return &self->source;
    close_clip(&self->source);
    return NULL;
}
