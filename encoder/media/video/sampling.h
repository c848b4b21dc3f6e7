// Which frames of a clip transformers' video processor takes.
#pragma once

// The choice must fit in one argument of ffmpeg, which Linux holds to 128 KB.
enum { MAX_SAMPLED_FRAMES = 4096, MAX_CLIP_FRAMES = 9999999 };

typedef struct {
    int count;
    int frames[MAX_SAMPLED_FRAMES + 1]; // rising, with no repeats
} sampling;

// Of a clip of `total` frames at `clip_fps`. Where the processor would take none, this takes the first.
// `max_frames` is at most MAX_SAMPLED_FRAMES.
void sampling_choose(sampling *out, int total, double clip_fps, double fps, int max_frames);
