// sampling_choose is Glm5NextVideoProcessor.sample_frames. Each operation keeps its order there: the rounding of
// doubles picks frames.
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
    for (int i = 0; i < out->count; i++) out->times[i] = out->frames[i] / clip_fps;
}

// A camera's clock wanders a little, and it drops a frame now and then.
static bool is_steady(const timeline *frames) {
    const double leeway_seconds = 0.1;
    for (int i = 0; i < frames->frames; i++)
        if (fabs(frames->times[i] - i / frames->fps) > leeway_seconds) return false;
    return true;
}

// A frame that has been on the screen for a whole step gets the time of the sample, and any other its own.
static void sample_evenly(sampling *out, const timeline *frames, double fps, int max_frames) {
    const double seconds = fmax(frames->frames / frames->fps, frames->times[frames->frames - 1]), rounding = 1e-3;
    const double step = fmax(1 / fps, seconds / max_frames);
    out->count = (int)fmax(fmin((seconds + rounding) * fps, max_frames), 1);
    for (int i = 0, frame = 0; i < out->count; i++) {
        while (frame + 1 < frames->frames && frames->times[frame + 1] <= i * step + rounding) frame++;
        out->frames[i] = frame;
        out->times[i] = i > 0 && frame == out->frames[i - 1] ? i * step : frames->times[frame];
    }
}

bool sampling_follow_times(sampling *self, const timeline *frames, double fps, int max_frames) {
    if (!is_steady(frames)) {
        sample_evenly(self, frames, fps, max_frames);
        return true;
    }
    bool changed = false;
    for (int i = 0; i < self->count; i++) {
        const double time = frames->times[self->frames[i]];
        if (fabs(time - self->times[i]) < 0.25 / frames->fps) continue; // a container rounds its times
        self->times[i] = time;
        changed = true;
    }
    return changed;
}
