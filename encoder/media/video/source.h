// The frames of a video, one after another, each painted on a canvas of the same size.
#pragma once
#include "encoder/media/file.h"
#include "encoder/media/image/geometry.h"
#include "encoder/media/video/video.h"

// The first member of a clip's or a folder's own state.
struct frame_source {
    layout sizes;
    int count;
    size_t peak_bytes;
    double (*time)(const frame_source *self, int index);
    // `index` counts up from 0. The caller frees the frame.
    uint8_t *(*read)(frame_source *self, int index, failure *why);
    void (*close)(frame_source *self);
    bool deep, is_revised; // as in media_plan
    char damage[128];      // that was put up with; known after the last read
};

// Neither decodes anything yet. The file stays the caller's, and open.
frame_source *clip_open(media_file *file, const video_options *options, failure *why);
frame_source *frame_folder_open(const char *path, const video_options *options, failure *why);
