// What is a video, and how its frames become canvases: one for each pair.
#pragma once
#include "encoder/media/image/image.h"

typedef struct {
    image_options image;
    double fps;     // a folder gives all of its frames, and this only sets their times
    int max_frames; // of a clip
    bool as_stored; // by index, and with no crop, aspect or tone mapping
} video_options;

typedef struct frame_source frame_source;

// For canvas_free. `pair` counts up from 0.
bool video_read_pair(canvas *out, frame_source *frames, int pair, failure *why);

// Whether a file's name ends like that of a clip, in any letter case.
bool video_has_extension(const char *name);
