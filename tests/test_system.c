// What the program asks of the system: its share of the processors, and mapped files that change.
#include "base/allocate.h"
#include "base/files.h"
#include "base/mapping.h"
#include "base/threads.h"
#include "tests/check.h"

#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <limits.h>
#include <omp.h>
#include <string.h>
#include <unistd.h>

static void put(const char *folder, const char *name, const char *text) {
    char *path = JOIN_TEXTS(folder, "/", name), *parent = copy_text(path);
    make_folders(dirname(parent), &(failure){0});
    FILE *file = fopen(path, "w");
    fputs(text, file);
    fclose(file);
    free(parent);
    free(path);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status;
    (void)kind;
    (void)place;
    return remove(path);
}

TEST(the_quota_is_the_least_of_a_cgroup_and_its_parents) {
    static const struct {
        const char *membership, *files[3][2];
        int quota;
    } cases[] = {
        {"0::/\n", {{"cpu.max", "250000 100000\n"}}, 3},
        {"0::/a/b\n",
         {{"a/b/cpu.max", "max 100000\n"}, {"a/cpu.max", "200000 100000\n"}, {"cpu.max", "900000 100000\n"}},
         2},
        {"0::/a\n", {{"a/cpu.max", "max 100000\n"}, {"b/cpu.max", "1000 100000\n"}}, INT_MAX},
        {"3:cpuset:/\n2:cpu,cpuacct:/hidden/by/a/container\n",
         {{"cpu/cpu.cfs_quota_us", "25000\n"}, {"cpu/cpu.cfs_period_us", "50000\n"}},
         1},
        {"1:cpu:/\n0::/\n", {{"cpu/cpu.cfs_quota_us", "-1\n"}, {"cpu/cpu.cfs_period_us", "100000\n"}}, INT_MAX},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char folder[] = "/tmp/glmvis-cgroup-XXXXXX";
        CHECK(mkdtemp(folder), "%m");
        put(folder, "membership", cases[i].membership);
        for (int j = 0; j < 3 && cases[i].files[j][0]; j++) put(folder, cases[i].files[j][0], cases[i].files[j][1]);
        char *membership = JOIN_TEXTS(folder, "/membership");
        const int quota = cpu_quota(membership, folder);
        free(membership);
        nftw(folder, remove_entry, 8, FTW_DEPTH);
        CHECK(quota == cases[i].quota, "case %zu gives %d", i, quota);
    }
}

static void *note_team_size(void *size) {
    *(int *)size = omp_get_max_threads();
    return NULL;
}

TEST(a_thread_inherits_the_number_of_openmp_threads) {
    const int wanted = omp_get_max_threads() + 3;
    omp_set_num_threads(wanted);
    pthread_t thread;
    int found = 0;
    CHECK(thread_start(&thread, note_team_size, &found, &(failure){0}), "no thread");
    pthread_join(thread, NULL);
    CHECK(found == wanted, "%d, not %d", found, wanted);
}

TEST(a_mapped_file_that_shrank_reads_as_zeros_and_says_so) {
    enum { SIZE = 1 << 20 };
    char path[] = "/tmp/glmvis-mapping-XXXXXX";
    const int descriptor = mkstemp(path);
    mapping file;
    failure why;
    mapping_catch_faults();
    CHECK(write_all(descriptor, "x", 1, SIZE - 1, path, &why) && mapping_open(&file, path, &why), "%s", why.text);
    unlink(path);
    const volatile uint8_t *last = file.bytes + SIZE - 1;
    CHECK(*last == 'x' && mapping_is_intact(&file, &why), "it is not whole to begin with");
    CHECK(ftruncate(descriptor, 100) == 0 && *last == 0 && !mapping_is_intact(&file, &why), "the change is missed");
    // Even if the file is then made to look as it did.
    CHECK(ftruncate(descriptor, SIZE) == 0 &&
              futimens(descriptor, (struct timespec[]){file.opened.st_atim, file.opened.st_mtim}) == 0,
          "%m");
    CHECK(!mapping_is_intact(&file, &why), "the fault is forgotten");
    mapping_close(&file);
    close(descriptor);
}
