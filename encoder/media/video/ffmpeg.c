#include "encoder/media/video/ffmpeg.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_ARGUMENTS = 48 };

// Only formats that hold their own frames. A playlist under a clip's name would have other files read.
static const char containers[] = "mov,matroska,avi,mpegts,mpeg,mpegvideo,m4v,flv,asf,ogg,mxf,dv,rm,nut,ivf,"
                                 "yuv4mpegpipe,h264,hevc,gif,apng";

static int append(const char **arguments, int count, const char *const *more) {
    while (*more) arguments[count++] = *more++;
    return count;
}

// Two samples may have the whole clip between them. This is enough for that on a slow disk and a busy processor.
static int allowed_seconds(const media_file *file, double pixels) {
    const double to_start = 60, bytes_a_second = 2e6, pixels_a_second = 4e6, week = 7 * 24 * 3600;
    return (int)MIN(to_start + (double)file->size / bytes_a_second + pixels / pixels_a_second, week);
}

bool ffmpeg_start(program *self, const char *const *before, const media_file *file, double pixels,
                  const char *const *after, failure *why) {
    static const char *const common[] = {"-hide_banner",
                                         "-v",
                                         "repeat+level+verbose",
                                         "-protocol_whitelist",
                                         "file",
                                         "-format_whitelist",
                                         containers,
                                         "-i",
                                         FFMPEG_INPUT,
                                         NULL};
    const char *arguments[MAX_ARGUMENTS] = {0};
    append(arguments, append(arguments, append(arguments, 0, before), common), after);
    const invocation call = {arguments, "ffmpeg", file->descriptor, allowed_seconds(file, pixels),
                             .limits_each_read = true};
    return program_start(self, &call, why);
}

bool fail_as_cut_video(failure *why) { return fail(why, "the video is cut short; copy or download it again"); }

// A line starts with tags in brackets, of which the last is its level. What follows may quote the file's own text.
static bool has_level(const char *line, const char *level) {
    for (; *line == '[' && strstr(line, "] "); line = strstr(line, "] ") + 2)
        if (!strncmp(line, level, strlen(level))) return true;
    return false;
}

#define HAS_ANY(text, ...) has_any(text, (const char *const[]){__VA_ARGS__, NULL})

static bool has_any(const char *text, const char *const *phrases) {
    for (; *phrases; phrases++)
        if (strstr(text, *phrases)) return true;
    return false;
}

typedef struct {
    ffmpeg_report counts;
    long corrupt_frames;
    bool is_cut, is_foreign, is_too_old;
} reading;

static void read_error(reading *self, const char *text) {
    ffmpeg_report *counts = &self->counts;
    if (!counts->errors++) snprintf(counts->first_error, sizeof counts->first_error, "%s", text);
    counts->failed_frames += HAS_ANY(text, "Error while decoding stream", "Decoding error", "Error submitting packet");
    counts->lost_data |= HAS_ANY(text, "Could not find ref", "outside the valid range", "first byte of an EBML number");
    // The readers of MP4 and Matroska report a cut, and then end as if all were well.
    self->is_cut |= HAS_ANY(text, "partial file", "ended prematurely", "moov atom not found");
    self->is_foreign |= HAS_ANY(text, "not on whitelist");
    self->is_too_old |= HAS_ANY(text, "Unrecognized option");
}

static void read_message(reading *self, char *line) {
    ffmpeg_report *counts = &self->counts;
    const bool is_error = has_level(line, "[error]") || has_level(line, "[fatal]");
    const bool is_warning = has_level(line, "[warning]"), is_verbose = has_level(line, "[verbose]");
    const char *text = ffmpeg_cause(line), *read = strstr(text, " bytes); ");
    if (is_error) read_error(self, text);
    if (is_warning) self->corrupt_frames += HAS_ANY(text, "corrupt decoded frame");
    if (is_warning) counts->corrupt_packets += HAS_ANY(text, "Packet corrupt");
    if (is_verbose && read && strstr(read, " frames decoded"))
        counts->decoded = strtol(strchr(read, ';') + 1, NULL, 10);
    counts->concealed += !strncmp(text, "concealing ", strlen("concealing "));
    // Before this, it has decoded the first frames once to learn of the stream.
    if (!strcmp(text, "Stream mapping:")) counts->concealed = 0;
}

bool ffmpeg_finish(program *self, ffmpeg_report *report, failure *why) {
    const program_outcome outcome = program_wait(self, why);
    const char *name = self->name;
    reading said = {.counts.decoded = -1};
    for (char line[1024]; fgets(line, sizeof line, self->messages);) read_message(&said, line);
    program_close(self);
    *report = said.counts;
    report->concealed = MAX(report->concealed, said.corrupt_frames);
    if (outcome == PROGRAM_KILLED) return false;
    if (said.is_cut) return fail_as_cut_video(why);
    if (said.is_foreign) return fail(why, "not a video in a format that glmvis reads; convert it to MP4");
    if (said.is_too_old) return fail(why, "video needs version 4.3 or later of %s", name);
    return outcome == PROGRAM_ENDED ||
           fail(why, "the video is damaged, or %s cannot read it (%s); copy it again or convert it to MP4", name,
                report->first_error);
}
