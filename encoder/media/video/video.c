// Pairs up the frames of a clip or a folder.
#include "encoder/media/video/video.h"

#include "base/allocate.h"
#include "encoder/media/video/source.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct video {
    frame_source *frames;
    int next;
};

static frame_source *open_source(const char *path, const video_options *options, failure *why) {
    struct stat status;
    if (stat(path, &status) != 0 || access(path, R_OK) != 0) return fail(why, "%s", strerror(errno)), NULL;
    if (S_ISDIR(status.st_mode)) return frame_folder_open(path, options, why);
    if (!S_ISREG(status.st_mode)) return fail(why, "a video is read twice, so it must be a regular file"), NULL;
    if (status.st_size == 0) return fail(why, "the file is empty; copy or download it again"), NULL;
    return clip_open(path, options, why);
}

video *video_open(video_plan *plan, const char *path, const video_options *options, failure *why) {
    return video_of_frames(plan, open_source(path, options, why));
}

video *video_of_frames(video_plan *plan, frame_source *frames) {
    if (!frames) return NULL;
    const layout *sizes = &frames->sizes;
    *plan = (video_plan){sizes->width,         sizes->height,           sizes->canvas_width,
                         sizes->canvas_height, (frames->count + 1) / 2, frames->peak_bytes};
    video *self = allocate(sizeof *self);
    self->frames = frames;
    return self;
}

double video_pair_time(const video *self, int pair) { return self->frames->time(self->frames, 2 * pair); }

bool video_next(video *self, canvas *out, failure *why) {
    frame_source *frames = self->frames;
    uint8_t *first = frames->read(frames, self->next++, why);
    // The last frame of an odd count is paired with itself.
    uint8_t *second = first && self->next < frames->count ? frames->read(frames, self->next++, why) : first;
    if (!second) return free(first), false;
    *out = (canvas){{first, second}, frames->sizes.canvas_width, frames->sizes.canvas_height};
    return true;
}

void video_close(video *self) {
    if (!self) return;
    self->frames->close(self->frames);
    free(self);
}

bool video_has_extension(const char *name) {
    static const char *const extensions[] = {"mp4", "m4v",  "mov", "mkv", "webm", "avi", "mpg", "mpeg", "ts",
                                             "mts", "m2ts", "flv", "wmv", "3gp",  "ogv", "mxf", "y4m",  NULL};
    return has_extension(name, extensions);
}
