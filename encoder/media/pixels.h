// Pixels that a program has decoded itself. They are flattened and resized as a file's would be.
#pragma once
#include "encoder/media/media.h"
#include "encoder/media/video/source.h"

// As image_inspect and image_load.
bool pixels_inspect(image_plan *plan, const pixel_frames *pixels, const image_options *options, failure *why);
bool pixels_load(canvas *out, const pixel_frames *pixels, const image_options *options, failure *why);

// All the frames are taken, and the option fps only sets their times.
frame_source *pixels_open(const pixel_frames *pixels, const video_options *options, failure *why);
