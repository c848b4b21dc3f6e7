// When each frame of a clip is shown.
#pragma once
#include "encoder/media/video/report.h"

typedef struct {
    double *times; // in seconds from the first frame, rising; the caller frees them
    int frames;
    double fps;        // the average
    bool is_irregular; // it starts between key frames, or joins recordings
    int orphans;       // frames between a join and the next key frame, which a decoder builds on the wrong picture
    // How the decoder's frames are told apart: by their own times if those are sound, which holds even when a frame
    // is lost, and otherwise by counting.
    bool has_own_times;
    double first_time; // in seconds on the stream's clock
    int skipped;       // frames that the decoder gives before the first
} timeline;

// Whether the packets may not be the frames: if there is one for each field, the clip starts between key frames, or
// recordings have been joined.
bool timeline_needs_frames(const clip_report *packets);

// `frames` is the report of the decoded frames if it is needed, and otherwise NULL.
bool timeline_make(timeline *out, const clip_report *packets, const clip_report *frames, failure *why);
