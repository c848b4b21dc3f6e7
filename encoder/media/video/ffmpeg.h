// Runs ffmpeg or ffprobe on a clip, with no shell, and lets it open nothing but that one local file.
#pragma once
#include "base/failure.h"

#include <stdio.h>
#include <sys/types.h>

typedef struct {
    FILE *output;
    const char *program;
    pid_t process;
    int messages; // its standard error, in memory
} ffmpeg;

// `before` and `after` are the arguments on each side of the input, and end with NULL.
bool ffmpeg_start(ffmpeg *self, const char *program, const char *const *before, const char *path,
                  const char *const *after, failure *why);
// Waits for its end. Fails, with the cause, if it failed or found the file cut.
bool ffmpeg_finish(ffmpeg *self, failure *why);
// Ends it at once. Also takes one that is zeroed or finished.
void ffmpeg_stop(ffmpeg *self);
