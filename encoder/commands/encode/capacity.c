#include "encoder/commands/encode/capacity.h"

#include "base/messages.h"

#include <sys/param.h>
#include <sys/statvfs.h>

// Most runs fit with room to spare, and a few headers show that. A close call, or a refusal, takes more.
enum { QUICK_SAMPLE = 32, CAREFUL_SAMPLE = 2048, ROOM_TO_SPARE = 3 };
// Each takes a run of ffprobe.
enum { VIDEO_SAMPLE = 3 };

// The next listed input of one kind that will need new room.
static bool next_new(const input_list *listed, input_kind kind, input *item) {
    for (; input_list_next(listed, item); input_free(item))
        if (item->kind == kind && !item->replaces) return true;
    return false;
}

static double estimate(const store *target, const input_list *listed, input_kind kind, size_t sample) {
    const size_t count = listed->new_outputs[kind];
    sample = MIN(sample, count);
    double bytes = 0;
    input image;
    input_list_rewind(listed);
    for (size_t seen = 0, taken = 0; taken < sample && next_new(listed, kind, &image); input_free(&image)) {
        if (seen++ != taken * count / sample) continue;
        taken++;
        description what;
        failure ignored; // it is reported when its turn comes
        // Only files have a stamp, and a pipe cannot be read twice.
        if (input_stamp(&image) && input_describe(&what, &image, target->options.settings, &ignored))
            bytes += output_size(target->options.kind, &what, target->options.settings);
    }
    return sample ? bytes / (double)sample * (double)count : 0;
}

static double estimate_stills(const store *target, const input_list *listed, size_t sample) {
    return estimate(target, listed, INPUT_IMAGE, sample) + estimate(target, listed, INPUT_PAGE, sample);
}

// What an archive's first images give for each of their bytes.
static double growth_of(const store *target, const input *archive) {
    failure ignored;
    tar *first = archive->is_piped ? NULL : tar_open(archive->path, &ignored);
    if (!first) return 0;
    double given = 0, taken = 0;
    tar_member found;
    for (int i = 0; i < QUICK_SAMPLE && tar_next(first, &found, &ignored) == TAR_FILE;) {
        if (!kind_is_taken(found.kind, (taken_kinds){0})) continue;
        i++;
        input member = input_of_member(archive, found.name, (membership){0});
        description what;
        if (found.size < LARGE_FILE_BYTES && tar_read(first, &member.file, &ignored) &&
            input_describe(&what, &member, target->options.settings, &ignored)) {
            given += output_size(target->options.kind, &what, target->options.settings);
            taken += (double)found.size;
        }
        input_free(&member);
    }
    tar_close(first);
    return taken > 0 ? given / taken : 0;
}

// Takes all the archives to be like the first.
static double estimate_archives(const store *target, const input_list *listed) {
    double growth = 0, bytes = 0;
    input archive;
    input_list_rewind(listed);
    for (size_t i = 0; i < listed->new_outputs[INPUT_ARCHIVE] && next_new(listed, INPUT_ARCHIVE, &archive); i++) {
        if (i == 0) growth = growth_of(target, &archive);
        if (input_stamp(&archive)) bytes += (double)archive.seen.size;
        input_free(&archive);
    }
    return growth * bytes;
}

bool results_will_fit(const store *target, const inputs *sources, failure *why) {
    struct statvfs disk;
    if (sources->is_single || !target->disk || statvfs(target->disk, &disk) || disk.f_blocks == 0) return true;
    const double room = (double)disk.f_bavail * (double)disk.f_frsize;
    const input_list *listed = &sources->listed;
    const int shards = MAX(sources->options->share.count, 1);
    double needed = estimate_stills(target, listed, QUICK_SAMPLE);
    if (needed * ROOM_TO_SPARE > room) needed = estimate_stills(target, listed, CAREFUL_SAMPLE);
    const double rough =
        needed + estimate(target, listed, INPUT_VIDEO, VIDEO_SAMPLE) + estimate_archives(target, listed) / shards;
    if (rough * shards <= room) return true;

    // The other shards may be finished, or write to disks of their own.
    const bool sure = needed > room;
    char whose[32] = "";
    if (rough <= room) snprintf(whose, sizeof whose, " of all %d shards", shards);
    fail(why,
         "the results%s %s about %s, and their disk has %s free; write elsewhere, or store less with --pool mean, "
         "--dtype f16 or --max-tokens",
         whose, sure ? "need" : "may need", readable_bytes(*whose ? rough * shards : rough).text,
         readable_bytes(room).text);
    if (!sure) say("%s", why->text);
    return !sure;
}
