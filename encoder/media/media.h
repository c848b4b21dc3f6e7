// Any input as a sequence of canvases, its parts: one for an image, and one for each pair of a video's frames.
// One thread at a time may use an open input. Failures give the cause; the caller adds the input's name.
#pragma once
#include "encoder/media/media_options.h"

// Upright frames of 8-bit samples, one after another with no gaps.
typedef struct {
    const uint8_t *samples;
    int width, height;
    int channels; // gray, gray and alpha, RGB or RGBA
    int frames;   // of a clip; 0 for an image
} pixel_frames;

// One of the three. What it points to stays valid until media_close.
typedef struct {
    const char *path; // a file, or a folder of frames
    const uint8_t *bytes;
    size_t size;
    pixel_frames pixels;
} media_source;

typedef enum { MEDIA_IMAGE, MEDIA_VIDEO } media_kind;

typedef struct {
    int width, height;
} extent;

typedef struct {
    media_kind kind;
    int width, height; // upright
    int parts;
    size_t peak_bytes; // the most that it holds from the first read on, beside the canvases that it has handed out
} media_plan;

typedef struct media media;

// Reads headers, and decodes nothing yet. `options` stays valid until media_close.
media *media_open(const media_source *source, const media_options *options, failure *why);
void media_close(media *self);

// A header may not tell the orientation, so the first read can still swap widths and heights.
media_plan media_plan_of(const media *self);
extent media_canvas_size(const media *self, int part);
// In seconds: the time of a video's part.
double media_time(const media *self, int part);

// The next part, for canvas_free. Damage may come to light as late as the last, and then none is to be kept.
bool media_read(media *self, canvas *out, failure *why);
