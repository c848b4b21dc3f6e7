#include "encoder/batch/capacity.h"

#include "encoder/output/messages.h"
#include "kernels/base/containers.h"

#include <sys/param.h>
#include <sys/statvfs.h>

// Most runs fit with room to spare, and a few headers show that. A close call, or a refusal, takes more.
enum { QUICK_SAMPLE = 32, CAREFUL_SAMPLE = 2048, ROOM_TO_SPARE = 3 };

static double estimate(const destination *target, input *const *images, size_t sample) {
    const size_t count = arrlenu(images);
    sample = MIN(sample, count);
    double bytes = 0;
    for (size_t i = 0; i < sample; i++) {
        input *image = images[i * count / sample];
        description what;
        failure ignored; // it is reported when its turn comes
        // Only files have a stamp, and a pipe cannot be read twice.
        if (input_stamp(&image->seen, image) && input_describe(&what, image, NULL, target->how, &ignored))
            bytes += output_size(target->kind, &what, target->how);
    }
    return bytes / (double)sample * (double)count;
}

bool results_will_fit(const destination *target, const inputs *sources, failure *why) {
    struct statvfs disk;
    if (sources->is_single || !target->path || statvfs(target->path, &disk) || disk.f_blocks == 0) return true;
    input **images = NULL;
    for (input *item = sources->listed; item < sources->listed + arrlen(sources->listed); item++)
        if (item->kind == INPUT_IMAGE && !item->replaces) arrput(images, item);
    const double room = (double)disk.f_bavail * (double)disk.f_frsize;
    double needed = images ? estimate(target, images, QUICK_SAMPLE) : 0;
    if (needed * ROOM_TO_SPARE > room) needed = estimate(target, images, CAREFUL_SAMPLE);
    arrfree(images);
    return needed <= room ||
           fail(why,
                "the results need about %s, and their disk has %s free; write elsewhere, or store less with "
                "--pool mean, --dtype f16 or --max-tokens",
                readable_bytes(needed).text, readable_bytes(room).text);
}
