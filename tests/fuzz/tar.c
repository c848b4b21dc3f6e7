// Any bytes as a tar file. One that can be read to its end must also pass the check of its headers.
#include "encoder/sources/tar.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { LARGEST_MEMBER = 1 << 20 };

static bool is_whole(const char *path, bool reads_members) {
    failure why;
    tar *archive = tar_open(path, &why);
    tar_member member;
    tar_step step = TAR_DAMAGED;
    while (archive && !tar_is_broken(archive) && (step = tar_next(archive, &member, &why)) == TAR_FILE) {
        contents file = {0};
        if (reads_members && member.size < LARGEST_MEMBER) tar_read(archive, &file, &why);
        contents_free(&file);
    }
    tar_close(archive);
    return step == TAR_END;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const int descriptor = memfd_create("tar", 0);
    if (descriptor < 0 || write(descriptor, bytes, size) != (ssize_t)size) abort();
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    if (is_whole(path, true) && !is_whole(path, false)) abort();
    close(descriptor);
    return 0;
}
