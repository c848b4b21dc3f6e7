// Any bytes as a container with a crop, and as ffprobe's report, from which frames are then chosen.
#include "encoder/media/video/extent.h"
#include "encoder/media/video/filters.h"

#include <stdlib.h>

static void find_crop(const uint8_t *data, size_t size) {
    const media_file file = file_of_bytes(data, size);
    extent_of(&file);
    container_crop crop;
    if (!container_find_crop(&crop, &file, 96, 64, &(failure){0})) return;
    const rectangle shown = crop.shown;
    if (shown.left < 0 || shown.width < 1 || shown.left + shown.width > 96 || shown.top < 0 || shown.height < 1 ||
        shown.top + shown.height > 64)
        abort();
}

static void choose_frames(const clip_facts *facts) {
    static sampling chosen;
    sampling_choose(&chosen, facts->frames.frames, facts->frames.fps, 2, 64);
    sampling_follow_times(&chosen, &facts->frames, 2, 64);
    for (int i = 0; i < chosen.count; i++)
        if (chosen.frames[i] >= facts->frames.frames || chosen.frames[i] < (i ? chosen.frames[i - 1] : 0)) abort();
    free(describe_filters(facts, &chosen));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    find_crop(data, size);
    FILE *lines = fmemopen((void *)data, size, "r");
    if (!lines) return 0;
    failure why;
    clip_facts facts = {.orientation = 1};
    const clip_report *report = &facts.stream;
    if (report_read(&facts.stream, lines, &why) &&
        timeline_make(&facts.frames, report, timeline_needs_frames(report) ? report : NULL, &why))
        choose_frames(&facts);
    free(facts.frames.times);
    free(report->times);
    fclose(lines);
    return 0;
}
