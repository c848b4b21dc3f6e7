#include "encoder/commands/still.h"

#include <sys/stat.h>

bool still_load(canvas *out, media_plan *plan, const media_source *source, const media_options *options, failure *why) {
    struct stat status;
    if (source->path && stat(source->path, &status) == 0 && S_ISDIR(status.st_mode))
        return fail(why, "it is a folder; name an image in it");
    media *opened = media_open(source, options, why);
    if (!opened) return false;
    *plan = media_plan_of(opened);
    const bool loaded = plan->kind != MEDIA_VIDEO && plan->parts == 1
                            ? media_read(opened, out, why)
                            : fail(why, "it has frames or pages, and only one image can be taken here");
    *plan = media_plan_of(opened);
    media_close(opened);
    return loaded;
}
