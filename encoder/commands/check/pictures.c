// det112.png follows the recipe of avifenesh/memra (published.c): two ramps, seeded noise, and a red square.
#include "encoder/commands/check/pictures.h"

#include <string.h>

// The path is from the repository's root, where the build runs.
#define EMBED(name, path)                                                                                              \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n" #name "_end:\n.popsection");                     \
    extern const uint8_t name[] __attribute__((visibility("hidden")));                                                 \
    extern const uint8_t name##_end[] __attribute__((visibility("hidden")))

EMBED(det112, "encoder/commands/check/det112.png");
EMBED(photograph, "docs/sample.jpg");

// 256 tokens, the fewest that take the bounded softmax.
enum { FLAT_SIDE = 16 * CELL, FLAT_GRAY = 240 };

void sample_pictures(sample_picture out[SAMPLE_PICTURES]) {
    static uint8_t flat[FLAT_SIDE * FLAT_SIDE];
    memset(flat, FLAT_GRAY, sizeof flat);
    out[0] = (sample_picture){"det112.png", .source = {.bytes = det112, .size = det112_end - det112}};
    out[1] = (sample_picture){"a photograph", .source = {.bytes = photograph, .size = photograph_end - photograph}};
    out[2] = (sample_picture){"flat colour", {.pixels = {flat, FLAT_SIDE, FLAT_SIDE, .channels = 1}}, true};
}
