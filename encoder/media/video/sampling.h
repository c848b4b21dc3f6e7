// Which frames of a clip are taken.
#pragma once
#include "encoder/media/video/timeline.h"

// The choice must fit in one argument of ffmpeg, which Linux holds to 128 KB.
enum { MAX_SAMPLED_FRAMES = 4096 };

typedef struct {
    int count;
    int frames[MAX_SAMPLED_FRAMES + 1];   // in order
    double times[MAX_SAMPLED_FRAMES + 1]; // in seconds, rising
} sampling;

// As transformers' video processor chooses, with no repeats, of a clip of `total` frames at a steady `clip_fps`. Where
// it would take none, this takes the first. `max_frames` is at most MAX_SAMPLED_FRAMES.
void sampling_choose(sampling *out, int total, double clip_fps, double fps, int max_frames);

// Puts that choice right by the frames' real times. If they stray far from a steady rate, it takes the frames that are
// on the screen at even steps. Returns whether anything changed.
bool sampling_follow_times(sampling *self, const timeline *frames, double fps, int max_frames);
