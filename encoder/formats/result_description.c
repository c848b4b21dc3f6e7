#include "encoder/formats/result_description.h"

#include "base/allocate.h"

#include <string.h>

void describe_result(description *what, const char *path, const glmvis_result *part, const encode_settings *settings) {
    const int pairs = part->grid_thw[0];
    *what = (description){.path = path,
                          .width = part->width,
                          .height = part->height,
                          .grid = {pairs, part->grid_thw[1], part->grid_thw[2]},
                          .rows = part->total_rows,
                          .columns = (int)part->columns,
                          .images = 1,
                          .arithmetic = part->redone == pairs ? PRECISION_EXACT : settings->arithmetic};
    const size_t time_bytes = pairs * sizeof *part->times;
    if (part->times) what->times = memcpy(allocate(time_bytes), part->times, time_bytes);
}
