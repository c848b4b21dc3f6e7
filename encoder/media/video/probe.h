// What ffprobe tells of a clip's first video stream.
#pragma once
#include "base/failure.h"

typedef struct {
    int width, height; // as stored
    int orientation;   // as EXIF numbers it
    int frames;
    double fps; // the average
} clip_facts;

bool probe_clip(clip_facts *out, const char *path, failure *why);
