// What is known of a clip's first video stream before it is read.
#pragma once
#include "encoder/media/video/container.h"
#include "encoder/media/video/timeline.h"

typedef struct {
    int width, height; // as stored
    rectangle shown;
    int shown_width; // of that part, in square pixels
    int orientation; // as EXIF numbers it
    timeline frames;
    clip_report stream; // without its times
} clip_facts;

// The file must be shared. The caller frees out->frames.times, even after a failure.
bool probe_clip(clip_facts *out, const media_file *file, failure *why);

// For a clip in which the decoder found damage: fails if its last frame is broken, and its format has no other way to
// show a cut.
bool probe_last_frame(const clip_facts *facts, const media_file *file, failure *why);
