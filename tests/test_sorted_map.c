// The map that spills to the disk, with so little memory that it has to.
#include "base/sorted_map.h"
#include "tests/check.h"

#include <malloc.h>
#include <string.h>
#include <sys/stat.h>

enum { KEYS = 20000, LITTLE_MEMORY = 64 << 10, LONG_TEXT = 9000 };

// The bytes in the open files that have no name.
static long spilled_bytes(void) {
    long bytes = 0;
    struct stat status;
    for (int descriptor = 3; descriptor < 256; descriptor++)
        if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0) bytes += status.st_size;
    return bytes;
}

// Not UTF-8, and now and then longer than a page.
static const char *text_for(uint32_t value) {
    static char text[LONG_TEXT + 1];
    const size_t length = value % 64 ? value % 200 : LONG_TEXT;
    memset(text, 128 + (int)(value % 128), length);
    text[length] = '\0';
    return text;
}

// Puts in random order, and replaces many. A key that stays out keeps the value 0.
static void fill(sorted_map *map, uint32_t values[KEYS]) {
    for (int i = 0; i < 2 * KEYS; i++) {
        const uint32_t key = random_bits() % KEYS;
        values[key] = 1 + random_bits() / 2;
        map_put(map, key_of(key).text, &values[key], text_for(values[key]));
    }
}

static bool is_entry(const char *text, const uint32_t *record, uint32_t value) {
    return value ? text && *record == value && !strcmp(text, text_for(value)) : !text;
}

#if !__GLIBC_PREREQ(2, 33)
#define mallinfo2 mallinfo
#endif

TEST(a_spilled_map_keeps_every_entry_in_order_and_its_memory) {
    static uint32_t values[KEYS];
    const size_t memory_before = mallinfo2().uordblks;
    sorted_map *map = map_open(sizeof *values, LITTLE_MEMORY);
    fill(map, values);
    const long spilled = spilled_bytes(), memory = (long)(mallinfo2().uordblks - memory_before);
    uint32_t record, wrong = 0;
    map_seek(map, key_of(99).text);
    for (int key = 0; key < KEYS; key++) {
        wrong += !is_entry(map_get(map, key_of(key).text, &record), &record, values[key]);
        if (key > 99 && values[key]) wrong += !is_entry(map_next(map, &record), &record, values[key]);
    }
    for (int i = 0; i < 2; i++) wrong += map_next(map, &record) != NULL;
    map_close(map);
    CHECK(wrong == 0, "%u entries are wrong", wrong);
    CHECK(spilled > 2 << 20 && memory < 1 << 19, "%ld bytes on the disk, %ld in memory", spilled, memory);
    CHECK(spilled_bytes() == 0, "its file is still open");
}

TEST(a_map_within_its_memory_makes_no_file) {
    static uint32_t values[KEYS];
    sorted_map *map = map_open(sizeof *values, MAP_MEMORY_BYTES);
    fill(map, values);
    const long spilled = spilled_bytes();
    map_close(map);
    CHECK(spilled == 0, "%ld bytes on the disk", spilled);
}

TEST(keys_sort_by_their_bytes) {
    const char *const keys[] = {"01", "1", "1.0", "10", "9", "Z", "a", "a b", "a/b", "é", "\xfe", "\xff"};
    const int count = sizeof keys / sizeof *keys;
    sorted_map *map = map_open(0, MAP_MEMORY_BYTES);
    for (int i = count - 1; i >= 0; i--) map_put(map, keys[i], NULL, keys[i]);
    map_seek(map, "");
    int matched = 0;
    for (const char *text; matched < count && (text = map_next(map, NULL)) && !strcmp(text, keys[matched]);) matched++;
    map_close(map);
    CHECK(matched == count, "key %d is out of place", matched);
}
