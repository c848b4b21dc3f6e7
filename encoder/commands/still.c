#include "encoder/commands/still.h"

#include "encoder/sources/input.h"

#include <sys/stat.h>

bool still_load(still *out, const media_source *source, const media_options *options, failure *why) {
    struct stat status;
    if (source->path && stat(source->path, &status) == 0 && S_ISDIR(status.st_mode))
        return fail(why, "it is a folder; name an image in it");
    media *opened = media_open(source, options, why);
    if (!opened) return false;
    out->plan = media_plan_of(opened);
    const bool loaded = out->plan.kind != MEDIA_VIDEO && out->plan.parts == 1
                            ? media_read(opened, &out->pixels, why)
                            : fail(why, "it has frames or pages, and only one image can be taken here");
    if (loaded) out->part = media_part_at(opened, 0);
    media_close(opened);
    return loaded;
}

bool still_load_path(still *out, const char *path, const media_options *options, failure *why) {
    input item = input_of_image(path);
    const bool loaded =
        (!item.is_piped || input_read(&item, true, why)) &&
        still_load(out, &(media_source){item.is_piped ? NULL : path, item.file.bytes, .size = item.file.size}, options,
                   why);
    input_free(&item);
    return loaded || fail(why, "%s: %s", path, why->text);
}
