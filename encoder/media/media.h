// Any input as a sequence of canvases, its parts: one for an image, one for each pair of a video's frames, and one for
// each page of a document.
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
    const char *path; // a file, a folder of frames, or DOCUMENT/PAGE
    const uint8_t *bytes;
    size_t size;
    pixel_frames pixels;
} media_source;

// One page that is asked for by itself is an image.
typedef enum { MEDIA_IMAGE, MEDIA_VIDEO, MEDIA_DOCUMENT } media_kind;

typedef struct {
    int width, height;
} extent;

typedef struct {
    media_kind kind;
    int parts;
    size_t peak_bytes; // the most that it holds from the first read on, beside the canvases that it has handed out
    bool uses_levels, uses_dpi; // whether those options bear on it
    bool is_revised;            // release 0.1.0 may have taken other pixels or times from it
} media_plan;

typedef struct {
    extent size; // upright
    extent canvas;
    double time; // in seconds, in a video
    int page;    // its number, in a document
} media_part;

typedef struct media media;

// Reads headers, and decodes nothing yet. `options` stays valid until media_close.
media *media_open(const media_source *source, const media_options *options, failure *why);
void media_close(media *self);

media_plan media_plan_of(const media *self);
// A header may not tell the orientation, so the first read can still swap an image's widths and heights.
media_part media_part_at(const media *self, int index);

// The next part, for canvas_free. Damage may come to light as late as the last, and then none is to be kept.
bool media_read(media *self, canvas *out, failure *why);
// After the last part: what was wrong with the input and did not stand in the way, or NULL.
const char *media_damage(const media *self);
