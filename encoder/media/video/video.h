// A clip, or a folder of frames, as a stream of canvases: one for each pair of frames.
#pragma once
#include "encoder/media/image/image.h"

typedef struct {
    image_options image;
    double fps;     // a folder gives all of its frames, and this only sets their times
    int max_frames; // of a clip
} video_options;

typedef struct {
    int width, height; // upright
    int canvas_width, canvas_height;
    int pairs;
    size_t peak_bytes; // the most that an open video holds, beside the canvases that it has handed out
} video_plan;

typedef struct video video;

// Decodes nothing yet. The failures of this function and of video_next give the cause; the caller adds the path.
video *video_open(video_plan *plan, const char *path, const video_options *options, failure *why);
// In seconds: the time of the pair's first frame.
double video_pair_time(const video *self, int pair);
// The next of plan->pairs canvases, for canvas_free. Damage may come to light as late as the last pair, and then
// the earlier ones are not to be kept.
bool video_next(video *self, canvas *out, failure *why);
void video_close(video *self);

// Whether a file's name ends like that of a clip, in any letter case.
bool video_has_extension(const char *name);
