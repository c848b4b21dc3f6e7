#include "base/preallocation.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { POPULATE_READ = 22 }; // MADV_POPULATE_READ of Linux 5.14, which older headers lack

bool preallocate(int descriptor, long start, long end) {
    struct statfs disk;
    return fstatfs(descriptor, &disk) == 0 && disk.f_type == EXT4_SUPER_MAGIC &&
           (long)disk.f_bavail * disk.f_bsize > 2 * (end - start) && fallocate(descriptor, 0, start, end - start) == 0;
}

void prefault(int descriptor, long offset, size_t size) {
    const long before = offset % getpagesize();
    void *range = mmap(NULL, before + size, PROT_READ, MAP_SHARED, descriptor, offset - before);
    if (range == MAP_FAILED) return;
    madvise(range, before + size, MADV_HUGEPAGE);
    madvise(range, before + size, POPULATE_READ);
    munmap(range, before + size);
}
