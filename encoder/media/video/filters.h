// The chain of ffmpeg's filters that picks a clip's sampled frames and gives them upright, cropped and in RGB.
#pragma once
#include "encoder/media/video/probe.h"
#include "encoder/media/video/sampling.h"

// For the caller to free; NULL for lack of memory. HDR comes with 16 bits a sample.
char *describe_filters(const clip_facts *facts, const sampling *chosen);
