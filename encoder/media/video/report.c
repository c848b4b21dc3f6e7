#include "encoder/media/video/report.h"

#include "encoder/media/growing.h"
#include "encoder/media/program.h"

#include <math.h>

// A packet or a frame, while its lines are read.
typedef struct {
    packet_times times;
    double duration, position, is_key;
    bool is_hidden;
} entry;

static const entry blank_entry = {.times = {.shown = NAN, .decoded = NAN}, .position = NAN};

static bool starts(const char *line, const char *text) { return !strncmp(line, text, strlen(text)); }

static void read_entry_line(entry *self, const char *line) {
    read_numbers(&self->times.shown, 1, line, "pts=");
    read_numbers(&self->times.shown, 1, line, "best_effort_timestamp=");
    read_numbers(&self->times.decoded, 1, line, "dts=");
    read_numbers(&self->duration, 1, line, "duration=");
    read_numbers(&self->position, 1, line, "pos=");
    read_numbers(&self->position, 1, line, "pkt_pos=");
    read_numbers(&self->is_key, 1, line, "key_frame=");
    if (!starts(line, "flags=")) return;
    self->is_key = strchr(line, 'K') != NULL;
    self->is_hidden = strchr(line, 'D');
}

static bool add_entry(clip_report *self, const entry *next, failure *why) {
    if (next->is_key && !self->keys[1].packets) self->leading = self->count;
    if (next->is_key && (!self->keys[1].packets || !isnan(next->position))) {
        self->keys[0] = self->keys[1];
        self->keys[1] = (key_place){next->position, 0};
    }
    for (int i = 0; i < 2; i++) self->keys[i].packets += self->keys[i].packets || (i == 1 && next->is_key);
    self->last_position = fmax(self->last_position, next->position);
    if (next->is_hidden) return true;
    if (self->count == MAX_CLIP_FRAMES)
        return fail(why, "the video is past the limit of %d frames; split it", MAX_CLIP_FRAMES);
    self->duration = next->duration;
    self->end = fmax(self->end, next->times.shown + next->duration);
    const packet_times times = {next->times.shown, next->times.decoded, next->is_key != 0};
    return APPEND(&self->times, &self->count, &times, why);
}

static void read_stream_line(clip_report *self, const char *line) {
    read_numbers(&self->stated_seconds, 1, line, "duration=");
    read_numbers(&self->width, 1, line, "width=");
    read_numbers(&self->height, 1, line, "height=");
    read_numbers(&self->reordering, 1, line, "has_b_frames=");
    read_numbers(self->tick, 2, line, "time_base=");
    read_numbers(self->rate, 2, line, "avg_frame_rate=");
    read_numbers(self->pixel_aspect, 2, line, "sample_aspect_ratio=");
    read_numbers(self->matrix[0], 2, line, "00000000:");
    read_numbers(self->matrix[1], 2, line, "00000001:");
    self->interlaced |= starts(line, "field_order=t") || starts(line, "field_order=b");
    self->crops_itself |= starts(line, "crop_top=");
    if (starts(line, "color_primaries=")) self->wide_gamut = !starts(line, "color_primaries=bt709");
    if (starts(line, "color_transfer=arib-std-b67")) self->transfer = TRANSFER_HLG;
    if (starts(line, "color_transfer=smpte2084")) self->transfer = TRANSFER_PQ;
    sscanf(line, "format_name=%31[a-z0-9]", self->format);
}

bool report_read(clip_report *out, FILE *lines, failure *why) {
    *out = (clip_report){.matrix = {{1, 0}, {0, 1}}, .end = NAN, .last_position = NAN};
    entry next = blank_entry;
    bool in_entry = false;
    for (char line[256]; fgets(line, sizeof line, lines);) {
        if (starts(line, "[PACKET]") || starts(line, "[FRAME]")) {
            next = blank_entry;
            in_entry = true;
        } else if (starts(line, "[/PACKET]") || starts(line, "[/FRAME]")) {
            if (!add_entry(out, &next, why)) return false;
            in_entry = false;
        } else if (in_entry) {
            read_entry_line(&next, line);
        } else {
            read_stream_line(out, line);
        }
    }
    return true;
}
