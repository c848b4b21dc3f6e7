// Runs ffmpeg or ffprobe on a clip, lets it open nothing else, and makes out what it says.
#pragma once
#include "encoder/media/file.h"
#include "encoder/media/program.h"

// `before` and `after` are the arguments on each side of the input, and end with NULL. `before` starts with the name.
// `pixels` is how many it has to decode at most, which sets the time that it may take.
bool ffmpeg_start(program *self, const char *const *before, const media_file *file, double pixels,
                  const char *const *after, failure *why);

// Counts of its messages.
typedef struct {
    long errors;          // of any kind
    long failed_frames;   // that the decoder gave up on
    long concealed;       // frames of which it made up a part
    long decoded;         // frames in all, or -1 if it does not say
    long corrupt_packets; // that the container could not give whole
    bool lost_data;       // by a message that does not tell how much
    char first_error[256];
} ffmpeg_report;

// Waits for its end, and closes it. Fails, with the cause, if it failed or found the file cut.
bool ffmpeg_finish(program *self, ffmpeg_report *report, failure *why);

bool fail_as_cut_video(failure *why);
