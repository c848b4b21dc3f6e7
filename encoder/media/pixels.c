#include "encoder/media/pixels.h"

#include "encoder/media/image/picture.h"

#include <stdlib.h>

enum { STILL_FRAMES = 2 }; // an image fills both frames of its canvas

typedef struct {
    frame_source source;
    pixel_frames pixels;
    video_options options;
} pixel_clip;

static bool choose_layout(layout *sizes, const pixel_frames *pixels, const image_options *options, failure *why) {
    if (pixels->channels < 1 || pixels->channels > 4)
        return fail(why, "a pixel has %d channels, and may have 1 to 4", pixels->channels);
    return image_within_limits(pixels->width, pixels->height, why) &&
           layout_choose(sizes, pixels->width, pixels->height, pixels->frames ? pixels->frames : STILL_FRAMES,
                         options->min_tokens, options->max_tokens, why);
}

static uint8_t *paint_frame(const pixel_frames *pixels, int index, const layout *sizes, const image_options *options,
                            failure *why) {
    painter *out = painter_open(sizes, UPRIGHT, why);
    if (!out) return NULL;
    const size_t stride = (size_t)pixels->width * pixels->channels;
    const uint8_t *first = pixels->samples + stride * pixels->height * index;
    picture_paint(out, &(picture){first, stride, pixels->width, pixels->height, pixels->channels}, options);
    return painter_close(out);
}

bool pixels_inspect(image_plan *plan, const pixel_frames *pixels, const image_options *options, failure *why) {
    layout sizes;
    if (!choose_layout(&sizes, pixels, options, why)) return false;
    *plan = (image_plan){sizes.width, sizes.height, sizes.canvas_width, sizes.canvas_height,
                         .peak_bytes = painter_bytes(&sizes, UPRIGHT)};
    return true;
}

bool pixels_load(canvas *out, const pixel_frames *pixels, const image_options *options, failure *why) {
    layout sizes;
    if (!choose_layout(&sizes, pixels, options, why)) return false;
    const uint8_t *frame = paint_frame(pixels, 0, &sizes, options, why);
    *out = (canvas){{frame, frame}, sizes.canvas_width, sizes.canvas_height};
    return frame != NULL;
}

static double frame_time(const frame_source *source, int index) {
    return index / ((const pixel_clip *)source)->options.fps;
}

static uint8_t *read_frame(frame_source *source, int index, failure *why) {
    const pixel_clip *self = (pixel_clip *)source;
    return paint_frame(&self->pixels, index, &source->sizes, &self->options.image, why);
}

static void close_clip(frame_source *source) { free(source); }

frame_source *pixels_open(const pixel_frames *pixels, const video_options *options, failure *why) {
    layout sizes;
    if (!choose_layout(&sizes, pixels, &options->image, why)) return NULL;
    pixel_clip *self = malloc(sizeof *self);
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    const frame_source source = {sizes,      pixels->frames, painter_bytes(&sizes, UPRIGHT),
                                 frame_time, read_frame,     .close = close_clip};
    *self = (pixel_clip){source, *pixels, *options};
    return &self->source;
}
