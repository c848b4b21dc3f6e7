// Glm5NextVideoProcessor.sample_frames. Each operation keeps its order there: the rounding of doubles picks frames.
#include "encoder/media/video/sampling.h"

#include <math.h>

// NumPy's linspace in integers, less its repeats.
static void spread(sampling *out, int first, int last, int count) {
    out->frames[0] = first;
    out->count = 1;
    for (int i = 1; i < count; i++) {
        const int frame = i == count - 1 ? last : (int)(i * ((double)(last - first) / (count - 1)) + first);
        if (frame != out->frames[out->count - 1]) out->frames[out->count++] = frame;
    }
}

// The first frame of each interval in the clip's whole seconds. Stops once there are more than `wanted`.
static void take_intervals(sampling *out, int total, double clip_fps, double fps, int wanted) {
    const double whole_seconds = trunc(total / clip_fps);
    double due = 0;
    out->count = 0;
    for (int frame = 0; frame < total && out->count <= wanted; frame++) {
        if (frame * (1 / clip_fps) < due) continue;
        out->frames[out->count++] = frame;
        due += 1 / fps;
        if (due >= whole_seconds) break;
    }
}

void sampling_choose(sampling *out, int total, double clip_fps, double fps, int max_frames) {
    const int wanted = (int)fmin(total / clip_fps * fps, max_frames);
    take_intervals(out, total, clip_fps, fps, wanted);
    if (total < wanted || out->count > wanted)
        spread(out, 0, total - 1, wanted);
    else if (out->count < wanted)
        spread(out, 0, out->frames[out->count - 1], wanted);
}
