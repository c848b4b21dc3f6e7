// The decoders, on the files that scripts/make_image_fixtures.py saved and on damaged copies of them.
#include "encoder/image/image.h"
#include "kernels/base/mapping.h"
#include "tests/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>

// With no least budget the fixtures keep their size.
static const image_options as_is = {1, DEFAULT_MAX_TOKENS, .background = BACKGROUND_AUTO};

typedef struct {
    char name[64], verb[16], rest[128];
    mapping file;
} fixture;

typedef struct {
    bool loaded;
    failure why;
    int width, height;
    uint8_t pixels[3 * 64 * 64];
    size_t size;
} outcome;

// Decodes a copy of exactly that size, so that a sanitizer sees any read past its end.
static outcome load(const uint8_t *bytes, size_t size, const image_options *options) {
    outcome result = {0};
    uint8_t *copy = memcpy(malloc(size ? size : 1), bytes, size);
    canvas out;
    image_plan plan;
    result.loaded = image_load(&out, &plan, copy, size, options, &result.why);
    free(copy);
    if (!result.loaded) return result;
    result.width = plan.width, result.height = plan.height;
    const size_t line = (size_t)3 * plan.width;
    for (size_t y = 0; y < (size_t)plan.height && result.size + line <= sizeof result.pixels; y++, result.size += line)
        memcpy(result.pixels + result.size, out.frames[0] + y * 3 * out.width, line);
    canvas_free(&out);
    return result;
}

static mapping open_fixture(const char *name) {
    char path[256];
    snprintf(path, sizeof path, "tests/images/%s", name);
    mapping file;
    failure why;
    if (!mapping_open(&file, path, &why)) printf("  %s: %s\n", path, why.text), exit(1);
    return file;
}

static outcome load_fixture(const char *name, const image_options *options) {
    mapping file = open_fixture(name);
    const outcome result = load(file.bytes, file.size, options);
    mapping_close(&file);
    return result;
}

static void for_each_fixture(const char *const *extensions, void (*check)(const fixture *)) {
    FILE *list = fopen("tests/images/expected.txt", "r");
    CHECK(list, "no list of fixtures");
    int count = 0;
    for (fixture next; fscanf(list, "%63s %15s %127[^\n]", next.name, next.verb, next.rest) == 3;) {
        if (!has_extension(next.name, extensions)) continue;
        next.file = open_fixture(next.name);
        check(&next);
        mapping_close(&next.file);
        count++;
    }
    fclose(list);
    CHECK(count > 0, "no fixture ends in .%s", extensions[0]);
}

static void check_pixels(const fixture *in) {
    const outcome found = load(in->file.bytes, in->file.size, &as_is);
    if (strcmp(in->verb, "refused") == 0) {
        CHECK(!found.loaded && strstr(found.why.text, in->rest), "%s: '%s' lacks '%s'", in->name, found.why.text,
              in->rest);
        return;
    }
    CHECK(found.loaded, "%s: %s", in->name, found.why.text);
    char text[128];
    if (strcmp(in->verb, "equals") == 0) {
        const outcome dropped =
            load(in->file.bytes, in->file.size, &(image_options){1, 8000, .background = BACKGROUND_DROP});
        snprintf(text, sizeof text, "%d %d %08lx %08lx", found.width, found.height, crc32(0, found.pixels, found.size),
                 crc32(0, dropped.pixels, dropped.size));
        CHECK(strcmp(text, in->rest) == 0, "%s: found %s, expected %s", in->name, text, in->rest);
        return;
    }
    sscanf(in->rest, "%127s", text);
    const outcome like = load_fixture(text, &as_is);
    CHECK(found.width == like.width && found.height == like.height, "%s is %d x %d", in->name, found.width,
          found.height);
    double difference = 0;
    for (size_t i = 0; i < found.size; i++) difference += abs(found.pixels[i] - like.pixels[i]) / (double)found.size;
    CHECK(difference <= atof(in->rest + strlen(text)), "%s is %.1f levels from %s", in->name, difference, text);
}

// Every cut is refused, but for those that no reader can see: in the second JPEG of an MPO, or in the last number of a
// text.
static void check_cuts(const fixture *in) {
    const outcome whole = load(in->file.bytes, in->file.size, &as_is);
    const size_t spare = strstr(in->name, ".mpo") ? in->file.size / 2 : strncmp(in->name, "text.", 5) == 0 ? 4 : 0;
    for (size_t size = 0; whole.loaded && size + spare < in->file.size; size++) {
        const outcome cut = load(in->file.bytes, size, &as_is);
        CHECK(!cut.loaded, "%s passes with %zu of its %zu bytes", in->name, size, in->file.size);
    }
}

static void check_format(const char *name, const char *const *extensions) {
    SKIP_UNLESS(strstr(image_formats(), name), "the format's library is not installed");
    for_each_fixture(extensions, check_pixels);
    for_each_fixture(extensions, check_cuts);
}

#define EXTENSIONS(...) ((const char *[]){__VA_ARGS__, NULL})

TEST(jpeg_variants_and_cuts) { check_format("JPEG", EXTENSIONS("jpg", "mpo")); }
TEST(png_variants_and_cuts) { check_format("PNG", EXTENSIONS("png")); }
TEST(bmp_variants_and_cuts) { check_format("BMP", EXTENSIONS("bmp")); }
TEST(gif_variants_and_cuts) { check_format("GIF", EXTENSIONS("gif")); }
TEST(pnm_variants_and_cuts) { check_format("PNM", EXTENSIONS("ppm", "pgm", "pbm")); }
TEST(webp_variants_and_cuts) { check_format("WebP", EXTENSIONS("webp")); }
TEST(tiff_variants_and_cuts) { check_format("TIFF", EXTENSIONS("tif")); }
TEST(heic_variants_and_cuts) { check_format("HEIC", EXTENSIONS("heic")); }
TEST(avif_variants_and_cuts) { check_format("AVIF", EXTENSIONS("avif")); }
