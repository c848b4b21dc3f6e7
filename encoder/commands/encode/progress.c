#include "encoder/commands/encode/progress.h"

#include "base/messages.h"

#include <omp.h>

static short_text readable_time(double seconds) {
    const long whole = (long)seconds;
    short_text out;
    if (whole < 60)
        snprintf(out.text, sizeof out.text, "%.*f s", seconds < 10, seconds);
    else if (whole < 3600)
        snprintf(out.text, sizeof out.text, "%ld min %ld s", whole / 60, whole % 60);
    else
        snprintf(out.text, sizeof out.text, "%ld h %ld min", whole / 3600, whole / 60 % 60);
    return out;
}

void progress_show(const progress *counts) {
    const double elapsed = omp_get_wtime() - counts->started, rate = (double)counts->encoded / elapsed;
    const size_t ended = counts->encoded + counts->failed;
    char total[32] = "", speed[64] = "", left[48] = "", line[192];
    if (counts->to_do) snprintf(total, sizeof total, " of %zu", counts->to_do);
    if (counts->tokens > 0)
        snprintf(speed, sizeof speed, ", %.*f images/s, %.0f tokens/s", rate < 10, rate, counts->tokens / elapsed);
    if (counts->to_do > ended && rate > 0)
        snprintf(left, sizeof left, ", %s left", readable_time((double)(counts->to_do - ended) / rate).text);
    snprintf(line, sizeof line, "%zu%s%s%s", ended, total, speed, left);
    show_status(line);
}

void progress_summarise(const progress *counts) {
    say("%zu encoded, %zu already finished, %zu failed; %.0f tokens in %s", counts->encoded, counts->finished_before,
        counts->failed, counts->tokens, readable_time(omp_get_wtime() - counts->started).text);
}
