// The crop of MP4, QuickTime and Matroska, which ffmpeg does not heed before 7.1.
#pragma once
#include "encoder/media/file.h"

typedef struct {
    int left, top, width, height;
} rectangle;

typedef struct {
    rectangle shown;     // all of the frame, if there is no crop
    double pixel_aspect; // if the crop bears on it; otherwise 0
} container_crop;

// For the first video track whose frames have this size. What makes no sense is no crop.
bool container_find_crop(container_crop *out, const media_file *file, int width, int height, failure *why);
