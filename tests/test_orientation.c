// The reader of orientations, on random EXIF blocks: whole, cut and corrupted.
#include "base/allocate.h"
#include "encoder/media/image/orientation.h"
#include "tests/check.h"

typedef struct {
    uint8_t bytes[512];
    size_t size, orientation_end;
    bool big_endian;
} exif_block;

static void put(exif_block *out, uint32_t value, int size) {
    for (int i = 0; i < size; i++) out->bytes[out->size++] = value >> 8 * (out->big_endian ? size - 1 - i : i);
}

// Either byte order, with or without the prefix, a gap before the directory, and other tags on both sides.
static exif_block random_exif(int orientation) {
    exif_block out = {"Exif", random_bits() % 2 ? 6 : 0, 0, random_bits() % 2};
    const uint32_t gap = random_bits() % 40, entries = 1 + random_bits() % 20, place = random_bits() % entries;
    put(&out, out.big_endian ? 0x4d4d : 0x4949, 2);
    put(&out, 42, 2);
    put(&out, 8 + gap, 4);
    out.size += gap;
    put(&out, entries, 2);
    for (uint32_t i = 0; i < entries; i++) {
        const bool wide = random_bits() % 2;
        put(&out, 0x0112 + i - place, 2);
        put(&out, wide ? 4 : 3, 2);
        put(&out, 1, 4);
        put(&out, i == place ? (uint32_t)orientation : random_bits() % 9, wide ? 4 : 2);
        if (!wide) put(&out, random_bits(), 2);
        if (i == place) out.orientation_end = out.size;
    }
    return out;
}

// From a copy of exactly that size, so that a sanitizer sees any read past its end.
static int read_copy(const exif_block *block, size_t size) {
    uint8_t *copy = memcpy(allocate(size ? size : 1), block->bytes, size);
    const int orientation = orientation_read((span){copy, size}, (span){0});
    free(copy);
    return orientation;
}

TEST(an_orientation_is_found_until_a_cut_reaches_it) {
    for (int trial = 0; trial < 1000; trial++) {
        const int stored = (int)(random_bits() % 11), meant = stored >= 1 && stored <= 8 ? stored : UPRIGHT;
        const exif_block block = random_exif(stored);
        for (size_t size = 0; size <= block.size; size++)
            CHECK(read_copy(&block, size) == (size >= block.orientation_end ? meant : UPRIGHT),
                  "trial %d, %zu of %zu bytes", trial, size, block.size);
    }
}

TEST(corrupt_exif_gives_some_orientation) {
    for (int trial = 0; trial < 100000; trial++) {
        exif_block block = random_exif(6);
        for (int i = 0; i < 4; i++) block.bytes[random_bits() % block.size] = random_bits();
        const int found = read_copy(&block, block.size);
        CHECK(found >= 1 && found <= 8, "trial %d gives %d", trial, found);
    }
}

static int read_xmp(const char *text) {
    return orientation_read((span){0}, (span){(const uint8_t *)text, strlen(text)});
}

TEST(xmp_has_two_forms) {
    CHECK(read_xmp("<a tiff:Orientation=\"6\"/>") == 6, "the attribute");
    CHECK(read_xmp("<tiff:Orientation>3</tiff:Orientation>") == 3, "the element");
    CHECK(read_xmp("<tiff:Orientation>9") == UPRIGHT && read_xmp("tiff:Orientation=\"") == UPRIGHT, "a bad value");
}
