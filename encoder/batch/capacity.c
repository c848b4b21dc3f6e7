#include "encoder/batch/capacity.h"

#include "encoder/output/messages.h"
#include "kernels/base/containers.h"

#include <sys/param.h>
#include <sys/statvfs.h>

// Most runs fit with room to spare, and a few headers show that. A close call, or a refusal, takes more.
enum { QUICK_SAMPLE = 32, CAREFUL_SAMPLE = 2048, ROOM_TO_SPARE = 3 };
// Each takes a run of ffprobe.
enum { VIDEO_SAMPLE = 3 };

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
    return sample ? bytes / (double)sample * (double)count : 0;
}

// Scales what the first archive's first images give for their bytes up to the size of all the archives.
static double estimate_archives(const destination *target, input *const *archives, int shards) {
    failure ignored;
    tar *first = tar_open(archives[0], &ignored);
    if (!first) return 0;
    double given = 0, taken = 0, all = 0;
    input member;
    for (int i = 0; i < QUICK_SAMPLE && tar_next(first, &member, &ignored); i++) {
        contents file = {0};
        description what;
        if (member.seen.size < LARGE_FILE_BYTES && tar_read(first, &file, &ignored) &&
            input_describe(&what, &member, &file, target->how, &ignored))
            given += output_size(target->kind, &what, target->how), taken += (double)file.size;
        contents_free(&file), input_free(&member);
    }
    tar_close(first);
    for (size_t i = 0; i < arrlenu(archives); i++)
        if (input_stamp(&archives[i]->seen, archives[i])) all += (double)archives[i]->seen.size;
    return taken > 0 ? given / taken * all / MAX(shards, 1) : 0;
}

// The listed inputs of one kind that will need new room.
static input **select_kind(const inputs *sources, input_kind kind) {
    input **chosen = NULL;
    for (input *item = sources->listed; item < sources->listed + arrlen(sources->listed); item++)
        if (item->kind == kind && !item->replaces) arrput(chosen, item);
    return chosen;
}

bool results_will_fit(const destination *target, const inputs *sources, failure *why) {
    struct statvfs disk;
    if (sources->is_single || !target->path || statvfs(target->path, &disk) || disk.f_blocks == 0) return true;
    const double room = (double)disk.f_bavail * (double)disk.f_frsize;
    input **images = select_kind(sources, INPUT_IMAGE), **videos = select_kind(sources, INPUT_VIDEO);
    input **archives = select_kind(sources, INPUT_ARCHIVE);
    double needed = estimate(target, images, QUICK_SAMPLE);
    if (needed * ROOM_TO_SPARE > room) needed = estimate(target, images, CAREFUL_SAMPLE);
    double rough = needed + estimate(target, videos, VIDEO_SAMPLE);
    if (archives && input_stamp(&archives[0]->seen, archives[0]))
        rough += estimate_archives(target, archives, sources->options->share.count);
    arrfree(images), arrfree(videos), arrfree(archives);
    if (rough <= room) return true;

    const bool sure = needed > room;
    fail(why,
         "the results %s about %s, and their disk has %s free; write elsewhere, or store less with --pool mean, "
         "--dtype f16 or --max-tokens",
         sure ? "need" : "may need", readable_bytes(rough).text, readable_bytes(room).text);
    if (!sure) say("%s", why->text);
    return !sure;
}
