// The sampled frames of a clip, from ffmpeg. It has to decode every frame, but turns, converts and sends only those.
#include "base/allocate.h"
#include "encoder/media/image/orientation.h"
#include "encoder/media/image/painter.h"
#include "encoder/media/video/ffmpeg.h"
#include "encoder/media/video/probe.h"
#include "encoder/media/video/sampling.h"
#include "encoder/media/video/source.h"

typedef struct {
    frame_source source;
    char *path;
    clip_facts facts;
    sampling chosen;
    ffmpeg decoder;
} clip;

// An expression for the chosen frame nearest below frame n, as a search tree: ffmpeg limits an expression's depth.
static void print_search(FILE *out, const int *frames, int count) {
    if (count == 1) {
        fprintf(out, "%d", frames[0]);
        return;
    }
    fprintf(out, "if(lt(n,%d),", frames[count / 2]);
    print_search(out, frames, count / 2);
    fputc(',', out);
    print_search(out, frames + count / 2, count - count / 2);
    fputc(')', out);
}

// The first scale filter passes frames through, unless the clip changes its size on the way. The last filter
// sets the frames far apart: -xerror would stop at two whose times round to the same.
static char *describe_filters(const clip *self) {
    static const char *const turns[9] = {[1] = "null",
                                         [2] = "hflip",
                                         [3] = "hflip,vflip",
                                         [4] = "vflip",
                                         [5] = "transpose=cclock_flip",
                                         [6] = "transpose=clock",
                                         [7] = "transpose=clock_flip",
                                         [8] = "transpose=cclock"};
    char *text;
    size_t length;
    FILE *out = allocated(open_memstream(&text, &length));
    fputs("select='eq(n,", out);
    print_search(out, self->chosen.frames, self->chosen.count);
    fprintf(out, ")',scale=%d:%d,%s,scale,format=rgb24,setpts=3600*N/TB", self->facts.width, self->facts.height,
            turns[self->facts.orientation]);
    fclose(out);
    return allocated(text);
}

static bool start_decoder(clip *self, failure *why) {
    char *filters = describe_filters(self);
    // A filter that was set up anew would count frames from 0 again.
    const char *before[] = {"-nostdin", "-xerror", "-noautorotate", "-reinit_filter", "0", NULL};
    const char *after[] = {"-map",     "0:V:0", "-vf", filters,    "-fps_mode", "passthrough",
                           "-threads", "1",     "-f",  "rawvideo", "pipe:1",    NULL};
    const bool started = ffmpeg_start(&self->decoder, "ffmpeg", before, self->path, after, why);
    free(filters);
    return started;
}

static bool paint(painter *out, FILE *pixels) {
    for (band next; painter_next(out, &next);)
        for (int y = 0; y < next.lines; y++)
            if (fread(next.pixels + y * next.stride, 3, next.width, pixels) != (size_t)next.width) return false;
    return true;
}

static uint8_t *read_frame(frame_source *source, int index, failure *why) {
    clip *self = (clip *)source;
    painter *brush = index > 0 || start_decoder(self, why) ? painter_open(&source->sizes, UPRIGHT, why) : NULL;
    if (!brush) return NULL;
    const bool painted = paint(brush, self->decoder.output);
    uint8_t *frame = painter_close(brush);
    if (painted && index + 1 < source->count) return frame;

    const bool finished = ffmpeg_finish(&self->decoder, why);
    if (painted && finished) return frame;
    free(frame);
    if (finished)
        fail(why, "the video is damaged: some of its %d frames cannot be decoded; convert it to MP4",
             self->facts.frames);
    return NULL;
}

static double frame_time(const frame_source *source, int index) {
    const clip *self = (const clip *)source;
    return self->chosen.frames[index] / self->facts.fps;
}

static void close_clip(frame_source *source) {
    clip *self = (clip *)source;
    ffmpeg_stop(&self->decoder);
    free(self->path);
    free(self);
}

static bool plan(clip *self, const video_options *options, failure *why) {
    const clip_facts *facts = &self->facts;
    if (!probe_clip(&self->facts, self->path, why)) return false;
    sampling_choose(&self->chosen, facts->frames, facts->fps, options->fps, options->max_frames);
    // The processor repeats the last of an odd count as it samples, so that the repeat shares the budget.
    const int count = self->source.count = self->chosen.count;
    const bool turned = orientation_swaps_axes(facts->orientation);
    if (!layout_choose(&self->source.sizes, turned ? facts->height : facts->width,
                       turned ? facts->width : facts->height, count + count % 2, options->image.min_tokens,
                       options->image.max_tokens, why))
        return false;
    self->source.peak_bytes = painter_bytes(&self->source.sizes, UPRIGHT);
    return true;
}

frame_source *clip_open(const char *path, const video_options *options, failure *why) {
    clip *self = allocate(sizeof *self);
    self->source = (frame_source){.time = frame_time, .read = read_frame, .close = close_clip};
    self->path = copy_text(path);
    return plan(self, options, why) ? &self->source : (close_clip(&self->source), NULL);
}
