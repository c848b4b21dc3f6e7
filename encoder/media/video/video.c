#include "encoder/media/video/video.h"

#include "encoder/media/video/source.h"

#include <stdlib.h>

bool video_read_pair(canvas *out, frame_source *frames, int pair, failure *why) {
    uint8_t *first = frames->read(frames, 2 * pair, why);
    // The last frame of an odd count is paired with itself.
    uint8_t *second = first && 2 * pair + 1 < frames->count ? frames->read(frames, 2 * pair + 1, why) : first;
    if (!second) {
        free(first);
        return false;
    }
    *out = (canvas){{first, second}, frames->sizes.canvas_width, frames->sizes.canvas_height};
    return true;
}

bool video_has_extension(const char *name) {
    // clang-format off
    static const char *const extensions[] = {
        "mp4", "m4v", "mov", "qt", "f4v", "3gp", "3g2", "mkv", "webm", "avi", "divx", "mpg", "mpeg", "mpe", "m1v", "m2v",
        "vob", "ts", "mts", "m2ts", "m2t", "flv", "wmv", "asf", "ogv", "ogm", "mxf", "dv", "rm", "rmvb", "nut", "ivf",
        "y4m", "h264", "264", "h265", "265", "hevc", NULL};
    // clang-format on
    return has_extension(name, extensions);
}
