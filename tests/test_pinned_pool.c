// The pool of pinned memory, on a mock card.
#include "encoder/core/pinned_pool.h"
#include "tests/check.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MEGABYTE = 1 << 20 };

static int pinned_chunks;
static bool refuses;

static bool pin(int device, void *start, size_t bytes) {
    pinned_chunks += !refuses;
    return !refuses && device == 3 && start && bytes;
}

static void unpin(int device, void *start) { pinned_chunks -= device == 3 && start; }

static const device_memory mock = {.pin = pin, .unpin = unpin};

static pinned_pool *open_pool(size_t limit) { return pinned_pool_open(&mock, 3, limit, false); }

TEST(loans_never_overlap_and_all_comes_back) {
    enum { LOANS = 200 };
    pinned_pool *pool = open_pool(64 * MEGABYTE);
    uint8_t *starts[LOANS] = {0};
    size_t sizes[LOANS] = {0};
    for (int step = 0; step < 20000 + LOANS; step++) {
        const int i = step < 20000 ? (int)(random_bits() % LOANS) : step - 20000;
        if (starts[i]) {
            CHECK(starts[i][0] == i && !memcmp(starts[i], starts[i] + 1, sizes[i] - 1), "step %d: overwritten", step);
            pinned_pool_give_back(pool, starts[i], sizes[i]);
            starts[i] = NULL;
        } else if (step < 20000) {
            sizes[i] = 1 + random_bits() % 60000;
            starts[i] = pinned_pool_take(pool, sizes[i]);
            CHECK(starts[i] && (uintptr_t)starts[i] % 256 == 0, "step %d: %p", step, (void *)starts[i]);
            memset(starts[i], i, sizes[i]);
        }
    }
    const int chunks = pinned_chunks;
    void *whole = pinned_pool_take(pool, 2 * MEGABYTE);
    CHECK(whole && pinned_chunks == chunks && chunks <= 4, "the gaps were not joined, in %d chunks", chunks);
    pinned_pool_give_back(pool, whole, 2 * MEGABYTE);
    pinned_pool_close(pool);
    CHECK(pinned_chunks == 0, "%d chunks are left", pinned_chunks);
}

TEST(a_loan_outlives_the_pool_and_the_limit_holds) {
    pinned_pool *pool = open_pool(8 * MEGABYTE);
    refuses = true;
    CHECK(!pinned_pool_take(pool, 1), "the card refused to pin");
    refuses = false;
    char *kept = pinned_pool_take(pool, 4 * MEGABYTE), *other = pinned_pool_take(pool, 4 * MEGABYTE);
    CHECK(kept && other && !pinned_pool_take(pool, 1), "the limit is two such loans");
    pinned_pool_give_back(pool, other, 4 * MEGABYTE);
    pinned_pool_close(pool);
    CHECK(pinned_chunks == 1, "%d chunks are left", pinned_chunks);
    memset(kept, 1, 4 * MEGABYTE);
    pinned_pool_give_back(pool, kept, 4 * MEGABYTE);
    CHECK(pinned_chunks == 0, "the last chunk is left");
}

TEST(a_guests_view_is_not_pinned_and_a_child_has_its_own) {
    pinned_pool *pool = pinned_pool_open(&mock, 3, 2 * MEGABYTE, true);
    char *loan = pinned_pool_take(pool, 1000), *view = pinned_pool_view(pool, loan);
    memset(loan, 1, 1000);
    CHECK(view != loan && view[0] == 1 && view[999] == 1, "the view is not a second mapping");

    int reused[2], status = -1;
    CHECK(pipe(reused) == 0, "no pipe");
    const pid_t child = fork();
    if (child == 0) {
        const bool kept = read(reused[0], &status, 1) == 1 && view[0] == 1 && view[999] == 1;
        view[0] = 3;
        _exit(!kept);
    }
    pinned_pool_give_back(pool, view, 1000);
    CHECK(pinned_pool_take(pool, 1000) == loan, "the view did not give the loan back");
    memset(loan, 2, 1000);
    CHECK(write(reused[1], "", 1) == 1 && waitpid(child, &status, 0) == child && status == 0, "the child's changed");
    CHECK(view[0] == 2, "the child changed the parent's");
    close(reused[0]);
    close(reused[1]);
    pinned_pool_give_back(pool, loan, 1000);
    pinned_pool_close(pool);
}
