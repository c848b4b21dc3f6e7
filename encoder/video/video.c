// Stands in until the video sources are written.
#include "encoder/video/video.h"

video *video_open(video_plan *plan, const char *path, const video_options *options, failure *why) {
    return (void)plan, (void)path, (void)options, fail(why, "this glmvis cannot read video yet"), NULL;
}
double video_pair_time(const video *self, int pair) { return (void)self, pair; }
bool video_next(video *self, canvas *out, failure *why) { return (void)self, (void)out, fail(why, "no video"); }
void video_close(video *self) { (void)self; }
bool video_has_extension(const char *name) { return has_extension(name, (const char *[]){"mp4", NULL}); }
