// Each frame is given, as its time in seconds, the number of the first sample that comes at or after it. The filter fps
// then passes on the last frame of each second, and repeats it for a second that has none: so each sample is the frame
// that a player shows then, even where one is lost or held.
#include "encoder/media/video/filters.h"

#include <math.h>
#include <stdlib.h>

// Whether a frame lies before the edge that is `side` of a step from frame `index`, towards its neighbour. The number
// has no decimal point, which the host's locale might spell otherwise.
static void print_test(FILE *out, const timeline *frames, int index, int side) {
    if (!frames->has_own_times) {
        fprintf(out, "lt(N,%d)", frames->skipped + index + (side > 0));
        return;
    }
    const int neighbour = index + side;
    const double step = neighbour >= 0 && neighbour < frames->frames ? frames->times[neighbour] - frames->times[index]
                                                                     : side / frames->fps;
    const int decimals = (int)fmin(fmax(ceil(-log10(fabs(step) / 4)), 0), 9);
    fprintf(out, "lt(T,%.0fe-%d)", (frames->times[index] + step / 2) * pow(10, decimals), decimals);
}

// A search tree over the samples from `first` to `last`: ffmpeg limits an expression's depth.
static void print_search(FILE *out, const timeline *frames, const sampling *chosen, int first, int last) {
    if (first == last) {
        fprintf(out, "%d", first);
        return;
    }
    const int middle = (first + last) / 2;
    fputs("if(", out);
    print_test(out, frames, chosen->frames[middle], 1);
    fputc(',', out);
    print_search(out, frames, chosen, first, middle);
    fputc(',', out);
    print_search(out, frames, chosen, middle + 1, last);
    fputc(')', out);
}

// Variable 0 tells that the last sample's frame has come. Whatever follows, the stream's end too, then lets it out.
static void print_choice(FILE *out, const timeline *frames, const sampling *chosen) {
    fprintf(out, "settb=AVTB,setpts=PTS-(%.0f),", frames->has_own_times ? frames->first_time * 1e6 : 0);
    fprintf(out, "setpts='1000000*if(ld(0),%d,0*st(0,not(", chosen->count);
    print_test(out, frames, chosen->frames[chosen->count - 1], -1);
    fputs("))+", out);
    print_search(out, frames, chosen, 0, chosen->count);
    fputs(")',fps=1:start_time=0", out);
}

// The first scale filter passes frames through, unless the clip changes its size on the way. A crop comes after the
// conversion, since it may split pixels that share a colour.
char *describe_filters(const clip_facts *facts, const sampling *chosen) {
    static const char *const turns[9] = {[1] = "null",
                                         [2] = "hflip",
                                         [3] = "hflip,vflip",
                                         [4] = "vflip",
                                         [5] = "transpose=cclock_flip",
                                         [6] = "transpose=clock",
                                         [7] = "transpose=clock_flip",
                                         [8] = "transpose=cclock"};
    const char *rgb = facts->stream.transfer == TRANSFER_SDR ? "rgb24" : "rgb48";
    const rectangle shown = facts->shown;
    char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out) return NULL;
    print_choice(out, &facts->frames, chosen);
    fprintf(out, ",scale=%d:%d", facts->width, facts->height);
    if (shown.width < facts->width || shown.height < facts->height)
        fprintf(out, ",format=%s,crop=%d:%d:%d:%d", rgb, shown.width, shown.height, shown.left, shown.top);
    fprintf(out, ",%s,scale,format=%s", turns[facts->orientation], rgb);
    if (fclose(out) == 0) return text;
    free(text);
    return NULL;
}
