// The frames of a video, one after another, each painted on a canvas of the same size.
#pragma once
#include "encoder/media/image/geometry.h"
#include "encoder/media/video/video.h"

// The first member of a clip's or a folder's own state.
typedef struct frame_source frame_source;
struct frame_source {
    layout sizes;
    int count;
    size_t peak_bytes;
    double (*time)(const frame_source *self, int index);
    // `index` counts up from 0. The caller frees the frame.
    uint8_t *(*read)(frame_source *self, int index, failure *why);
    void (*close)(frame_source *self);
};

// Takes over the frames. NULL gives NULL.
video *video_of_frames(video_plan *plan, frame_source *frames);

frame_source *clip_open(const char *path, const video_options *options, failure *why);
frame_source *frame_folder_open(const char *path, const video_options *options, failure *why);
