// The decoders, on the files that scripts/make_image_fixtures.py saved and on damaged copies of them.
#include "base/allocate.h"
#include "base/library.h"
#include "base/mapping.h"
#include "encoder/media/image/picture.h"
#include "tests/check.h"

#include <endian.h>
#include <math.h>
#include <stb/stb_image_write.h>
#include <string.h>
#include <zlib.h>

// With no least budget the fixtures keep their size.
static const image_options as_is = {0, DEFAULT_MAX_TOKENS, .background = BACKGROUND_AUTO};

typedef struct {
    char name[64], verb[16], rest[128];
    mapping file;
} fixture;

typedef struct {
    bool loaded;
    failure why;
    int width, height;
    uint8_t pixels[3 * 100 * 100];
    size_t size;
} outcome;

// Decodes a copy of exactly that size, so that a sanitizer sees any read past its end.
static outcome load(const uint8_t *bytes, size_t size, const image_options *options) {
    outcome result = {0};
    uint8_t *copy = memcpy(allocate(size ? size : 1), bytes, size);
    canvas out;
    image_plan plan;
    result.loaded = image_load(&out, &plan, copy, size, options, &result.why);
    free(copy);
    if (!result.loaded) return result;
    result.width = plan.width;
    result.height = plan.height;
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
    if (mapping_open(&file, path, &why)) return file;
    printf("  %s: %s\n", path, why.text);
    exit(1);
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
            load(in->file.bytes, in->file.size, &(image_options){0, 8000, .background = BACKGROUND_DROP});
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
    CHECK(difference <= strtod(in->rest + strlen(text), NULL), "%s is %.1f levels from %s", in->name, difference, text);
}

static bool same_pixels(const outcome *a, const outcome *b) {
    return a->width == b->width && a->height == b->height && !memcmp(a->pixels, b->pixels, a->size);
}

// A cut is refused unless it spares every pixel. No reader can see one in the last number of a text, or miss an
// orientation that lay beyond it. Each try of a format that ffmpeg decodes starts a process, so those get fewer.
static void check_cuts(const fixture *in) {
    const outcome whole = load(in->file.bytes, in->file.size, &as_is);
    const size_t spare = strncmp(in->name, "text.", 5) == 0 ? 4 : 0;
    const bool is_slow = strstr(in->name, ".tga") || strstr(in->name, ".psd");
    for (size_t size = 0; whole.loaded && size + spare < in->file.size; size += is_slow ? in->file.size / 7 : 1) {
        const outcome cut = load(in->file.bytes, size, &as_is);
        const bool lost_orientation = strstr(in->name, ".webp") && cut.width == whole.height;
        CHECK(!cut.loaded || same_pixels(&cut, &whole) || lost_orientation, "%s passes with %zu of its %zu bytes",
              in->name, size, in->file.size);
    }
}

// Nothing tells where these end: those with a broken end, and two formats.
static void check_joins(const fixture *in) {
    if (!load(in->file.bytes, in->file.size, &as_is).loaded) return;
    CHECK(!image_is_joined(in->file.bytes, in->file.size), "%s passes for two images", in->name);
    if (strstr(in->name, "-end") || strstr(in->name, "cut-") ||
        has_extension(in->name, (const char *[]){"tga", "psd", NULL}))
        return;
    uint8_t *twice = allocate(2 * in->file.size);
    memcpy(mempcpy(twice, in->file.bytes, in->file.size), in->file.bytes, in->file.size);
    const bool is_joined = image_is_joined(twice, 2 * in->file.size);
    free(twice);
    CHECK(is_joined, "%s, twice, passes for one image", in->name);
}

static void check_format(const char *name, const char *const *extensions) {
    SKIP_UNLESS(strstr(image_formats(), name), "the format's library is not installed");
    for_each_fixture(extensions, check_pixels);
    for_each_fixture(extensions, check_cuts);
    for_each_fixture(extensions, check_joins);
}

static void check_format_with_ffmpeg(const char *name, const char *const *extensions) {
    const outcome found = load_fixture("rgb.tga", &as_is);
    SKIP_UNLESS(found.loaded || !strstr(found.why.text, "install the package"), "ffmpeg is not installed");
    check_format(name, extensions);
}

#define EXTENSIONS(...) ((const char *[]){__VA_ARGS__, NULL})

TEST(jpeg_variants_and_cuts) { check_format("JPEG", EXTENSIONS("jpg", "mpo")); }
TEST(png_variants_and_cuts) { check_format("PNG", EXTENSIONS("png")); }
TEST(bmp_variants_and_cuts) { check_format_with_ffmpeg("BMP", EXTENSIONS("bmp", "dib")); }
TEST(gif_variants_and_cuts) { check_format("GIF", EXTENSIONS("gif")); }
TEST(pnm_variants_and_cuts) { check_format("PNM", EXTENSIONS("ppm", "pgm", "pbm")); }
TEST(webp_variants_and_cuts) { check_format("WebP", EXTENSIONS("webp")); }
TEST(tiff_variants_and_cuts) { check_format("TIFF", EXTENSIONS("tif")); }
TEST(heic_variants_and_cuts) { check_format("HEIC", EXTENSIONS("heic")); }
TEST(avif_variants_and_cuts) { check_format("AVIF", EXTENSIONS("avif")); }
TEST(jpeg_xl_variants_and_cuts) { check_format("JPEG XL", EXTENSIONS("jxl")); }
TEST(jpeg_2000_variants_and_cuts) { check_format("JPEG 2000", EXTENSIONS("jp2", "j2k")); }
TEST(ico_variants_and_cuts) { check_format("ICO", EXTENSIONS("ico")); }
TEST(tga_variants_and_cuts) { check_format_with_ffmpeg("TGA", EXTENSIONS("tga")); }
TEST(psd_variants_and_cuts) { check_format_with_ffmpeg("PSD", EXTENSIONS("psd")); }

TEST(an_animation_that_is_cut_after_its_first_frame_is_refused) {
    const char *names[] = {"animated.png", "animated.gif", "animated.webp", "animated.jxl"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        mapping file = open_fixture(names[i]);
        const outcome cut = load(file.bytes, file.size - 30, &as_is);
        mapping_close(&file);
        CHECK(!cut.loaded, "%s passes", names[i]);
    }
}

// Each holds 100 x + 7 y, plus an offset.
TEST(levels_say_what_is_black_and_white) {
    enum { GREATEST = 100 * 36 + 7 * 22 };
    const struct {
        const char *name;
        levels_choice levels;
        double black, white;
    } cases[] = {
        {"12-bit.png", {.kind = LEVELS_STRETCH}, 0, GREATEST},
        {"12-bit.pgm", {LEVELS_RANGE, {1000, 2000}}, 1000, 2000},
        {"12-bit-stated.png", {LEVELS_RANGE, {0, 900}}, 0, 900},
        {"signed.tif", {LEVELS_RANGE, {-24, 976}}, 1000, 2000},
        {"unbounded.tif", {.kind = LEVELS_STRETCH}, 0, GREATEST},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        if (strstr(cases[i].name, ".tif") && !strstr(image_formats(), "TIFF")) continue;
        const outcome found = load_fixture(cases[i].name, &(image_options){0, 8000, .levels = cases[i].levels});
        CHECK(found.loaded, "%s: %s", cases[i].name, found.why.text);
        for (int y = 0; y < found.height; y++)
            for (int x = 0; x < found.width; x++) {
                const double share = (100 * x + 7 * y - cases[i].black) / (cases[i].white - cases[i].black);
                const int level = found.pixels[3 * (y * found.width + x)];
                CHECK(level == rint(255 * fmin(fmax(share, 0), 1)), "%s has %d at %d, %d", cases[i].name, level, x, y);
            }
    }
}

static void append(void *file, void *bytes, int size) { fwrite(bytes, 1, size, file); }

static outcome load_png(const uint8_t *pixels, int width, int channels, const image_options *options) {
    char *file;
    size_t size;
    FILE *out = allocated(open_memstream(&file, &size));
    stbi_write_png_to_func(append, out, width, 1, channels, pixels, 0);
    fclose(out);
    const outcome result = load((uint8_t *)file, size, options);
    free(file);
    return result;
}

TEST(the_background_shows_what_is_drawn) {
    const image_options red = {0, 8000, BACKGROUND_COLOUR, .colour = {200, 0, 10}};
    const struct {
        uint8_t in[8], channels, out[6];
        const image_options *options;
    } cases[] = {
        {{0, 0, 0, 255, 0, 0, 0, 0}, 4, {0, 0, 0, 255, 255, 255}, &as_is},
        {{255, 255, 255, 128, 9, 9, 9, 0}, 4, {128, 128, 128, 0, 0, 0}, &as_is},
        {{240, 255, 255, 0}, 2, {240, 240, 240, 255, 255, 255}, &as_is},
        {{241, 255, 0, 0}, 2, {241, 241, 241, 0, 0, 0}, &as_is},
        {{255, 0, 255, 0}, 2, {255, 255, 255, 255, 255, 255}, &as_is},
        {{100, 100, 100, 51, 9, 9, 9, 0}, 4, {180, 20, 28, 200, 0, 10}, &red},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const outcome found = load_png(cases[i].in, 2, cases[i].channels, cases[i].options);
        CHECK(found.loaded && memcmp(found.pixels, cases[i].out, 6) == 0, "case %zu", i);
    }
}

TEST(a_flipped_bit_anywhere_in_a_png_is_refused_or_changes_nothing) {
    mapping file = open_fixture("palette-alpha.png");
    uint8_t *copy = memcpy(allocate(file.size), file.bytes, file.size);
    const outcome whole = load(file.bytes, file.size, &as_is);
    size_t passed = 0;
    for (size_t bit = 0; bit < 8 * file.size; bit++) {
        copy[bit / 8] ^= 1 << bit % 8;
        const outcome flipped = load(copy, file.size, &as_is);
        passed += flipped.loaded && !same_pixels(&flipped, &whole);
        copy[bit / 8] ^= 1 << bit % 8;
    }
    free(copy);
    mapping_close(&file);
    CHECK(passed == 0, "%zu flips pass", passed);
}

TEST(a_png_has_no_more_pixels_than_its_header_says) {
    enum { INFLATED = 64 << 20 };
    static uint8_t file[1 << 20] = "\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\1\0\0\0\1\10\0\0\0\0\x3a\x7e\x9b\x55....IDAT";
    uint8_t *data = file + 41, *zeros = allocate(INFLATED);
    uLongf size = sizeof file / 2;
    compress2(data, &size, zeros, INFLATED, 1);
    free(zeros);
    memcpy(data - 8, &(uint32_t){htobe32(size)}, 4);
    memcpy(data + size, &(uint32_t){htobe32(crc32(0, data - 4, size + 4))}, 4);
    memcpy(data + size + 4, (uint8_t[]){0, 0, 0, 0, 'I', 'E', 'N', 'D', 0xae, 0x42, 0x60, 0x82}, 12);
    const outcome found = load(file, 41 + size + 16, &as_is);
    CHECK(found.loaded && found.width == 1 && found.height == 1, "%s", found.why.text);
}

TEST(the_header_alone_decides_on_size_and_kind) {
    const char *cases[][2] = {
        {"P5 16384 12288 255\n", NULL},         {"P5 16000 16000 255\n", "250 megapixels"},
        {"P5 1000001 1 255\n", "on a side"},    {"P5 999999999999 999999999999 255\n", "past the limit"},
        {"P5 0 7 255\n", "no pixels"},          {"", "empty"},
        {"<!DOCTYPE html>", "HTML page"},       {"<?xml?><svg>", "SVG"},
        {"version https://git-lfs", "Git LFS"}, {"%PDF-1.4", "PDF"},
        {"BMW is a car", "not an image"},       {"....ftypisom", "video"},
    };
    image_plan plan;
    failure why;
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        const bool taken = image_inspect(&plan, (const uint8_t *)cases[i][0], strlen(cases[i][0]), &as_is, &why);
        CHECK(cases[i][1] ? !taken && strstr(why.text, cases[i][1]) : taken, "'%s': %s", cases[i][0],
              taken ? "taken" : why.text);
    }
    CHECK(!image_inspect(&plan, NULL, MAX_IMAGE_FILE_BYTES + 1, &as_is, &why) && strstr(why.text, "2 GiB"), "%s",
          why.text);
}

// The fixtures are smaller than the bands in which a picture is turned.
TEST(every_orientation_holds_across_bands) {
    enum { W = 150, H = 70 };
    static uint8_t stored[H][W];
    for (int i = 0; i < W * H; i++) stored[i / W][i % W] = random_bits();
    for (int orientation = 1; orientation <= 8; orientation++) {
        const bool swaps = orientation >= 5;
        const int width = swaps ? H : W, height = swaps ? W : H;
        failure why;
        painter *out =
            allocated(painter_open(&(layout){width, height, width, height, width, height}, orientation, &why));
        picture_paint(out, &(picture){stored[0], W, W, H, 1}, &as_is);
        uint8_t *frame = painter_close(out);
        int wrong = 0;
        for (int i = 0; i < W * H; i++) {
            const int x = i % W, y = i / W, left = W - 1 - x, up = H - 1 - y;
            const int places[8][2] = {{x, y}, {left, y}, {left, up}, {x, up}, {y, x}, {up, x}, {up, left}, {y, left}};
            wrong += frame[3 * (places[orientation - 1][1] * width + places[orientation - 1][0])] != stored[y][x];
        }
        free(frame);
        CHECK(wrong == 0, "orientation %d has %d wrong pixels", orientation, wrong);
    }
}

static uint8_t *paint_rgb(const uint8_t *pixels, int width, int height, const layout *sizes, int orientation) {
    failure why;
    painter *out = allocated(painter_open(sizes, orientation, &why));
    picture_paint(out, &(picture){pixels, (size_t)3 * width, width, height, 3}, &as_is);
    return painter_close(out);
}

// Each pass of the resize rounds, so their order and direction show in the bytes.
TEST(resizing_before_turning_equals_turning_first) {
    enum { MOST = 400 };
    static uint8_t stored[3 * MOST * MOST];
    for (size_t i = 0; i < sizeof stored; i++) stored[i] = random_bits();
    for (int trial = 0; trial < 700; trial++) {
        int sides[4];
        for (int i = 0; i < 4; i++) sides[i] = 1 + (int)(random_bits() % (MOST >> random_bits() % 5));
        const layout kept = {sides[0], sides[1], sides[0], sides[1], sides[0], sides[1]};
        const layout resized = {sides[0], sides[1], sides[2], sides[3], sides[2] + trial % 3, sides[3] + trial % 2};
        const int orientation = 2 + trial % 7, swaps = orientation >= 5;
        uint8_t *upright = paint_rgb(stored, sides[swaps], sides[!swaps], &kept, orientation);
        uint8_t *expected = paint_rgb(upright, sides[0], sides[1], &resized, UPRIGHT);
        uint8_t *found = paint_rgb(stored, sides[swaps], sides[!swaps], &resized, orientation);
        const bool same = !memcmp(found, expected, (size_t)3 * resized.canvas_width * resized.canvas_height);
        free(upright);
        free(expected);
        free(found);
        CHECK(same, "orientation %d, %d x %d to %d x %d", orientation, sides[0], sides[1], sides[2], sides[3]);
    }
}

TEST(a_missing_library_names_its_package) {
    failure why;
    optional_library absent = {"WebP", "libwebp-dev", "libglmvis-absent.so.7", .names = ""};
    CHECK(!library_require(&absent, &why) && strstr(why.text, "package libglmvis-absent7 ("), "%s", why.text);
    absent.file = "libglmvis-absent2.so.0.7";
    CHECK(!library_require(&absent, &why) && strstr(why.text, "package libglmvis-absent2-0.7 ("), "%s", why.text);
    absent.file = NULL;
    CHECK(!library_require(&absent, &why) && strstr(why.text, "libwebp-dev; install it and build"), "%s", why.text);
}
