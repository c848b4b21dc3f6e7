#include "encoder/formats/result_description.h"

#include "base/allocate.h"
#include "encoder/core/outcome.h"

#include <string.h>

void describe_result(description *what, const char *path, const glmvis_result *part, const encode_settings *settings) {
    const outcome *inside = (const outcome *)part;
    const int pairs = part->grid_thw[0], images = part->pages ? part->page_count : 1;
    *what = (description){.path = path,
                          .is_video = part->media == GLMVIS_VIDEO,
                          .width = part->width,
                          .height = part->height,
                          .grid = {pairs, part->grid_thw[1], part->grid_thw[2]},
                          .rows = part->total_rows,
                          .columns = (int)part->columns,
                          .images = images,
                          .arithmetic = part->redone == pairs * images ? PRECISION_EXACT : settings->arithmetic,
                          .uses_levels = inside->uses_levels,
                          .uses_dpi = inside->uses_dpi};
    const size_t time_bytes = pairs * sizeof *part->times;
    if (part->times) what->times = memcpy(allocate(time_bytes), part->times, time_bytes);
    const size_t page_bytes = images * sizeof *part->pages;
    if (part->pages) what->pages = memcpy(allocate(page_bytes), part->pages, page_bytes);
}

void describe_last_part(description *what, const glmvis_result *part) { what->damage = copy_text(part->damage); }
