// Fuzzes everything that looks for an orientation: EXIF, XMP, profiles in text, and the boxes of HEIC and AVIF.
#include "encoder/media/image/orientation.h"
#include "base/allocate.h"
#include "encoder/media/image/boxes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const span all = {data, size};
    uint8_t *copy = memcpy(allocate(size ? size : 1), data, size);
    boxes_clear_rotations(copy, size);
    const int found[] = {orientation_read(all, all), orientation_read(profile_from_text(copy, size), (span){0})};
    for (int i = 0; i < 2; i++)
        if (found[i] < 1 || found[i] > 8) abort();
    if ((unsigned)boxes_orientation(all) > 8) abort();
    boxes_are_cut(all);
    boxes_have_hole(all);
    boxes_crop_spares_alpha(all);
    free(copy);
    return 0;
}
