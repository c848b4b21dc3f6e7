// Sizes, resizing and frame sampling: against transformers' results from scripts/make_preprocessing_goldens.py,
// and by their properties on random input.
#include "base/allocate.h"
#include "encoder/core/tower.h"
#include "encoder/media/image/geometry.h"
#include "encoder/media/image/resize.h"
#include "encoder/media/media.h"
#include "encoder/media/video/sampling.h"
#include "tests/check.h"

#include <math.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

static void for_each_golden(const char *path, int columns, void (*check)(const double *)) {
    FILE *file = fopen(path, "r");
    CHECK(file, "cannot open %s", path);
    int count = 0;
    for (char line[256]; fgets(line, sizeof line, file);) {
        if (line[0] == '#') continue;
        double values[8] = {0};
        char *next = line;
        for (int i = 0; i < columns; i++) values[i] = strtod(next, &next);
        check(values);
        count++;
    }
    fclose(file);
    CHECK(count > 0, "%s is empty", path);
}

static void write_noise(FILE *out, int width, int height, int frame) {
    fprintf(out, "P6 %d %d 255\n", width, height);
    for (uint32_t i = 7919 * frame, end = i + 3 * width * height; i < end; i++)
        putc_unlocked((int)(i * i * 2654435761u >> 24), out);
    fclose(out);
}

typedef struct {
    size_t patches;
    uLong crc;
} digest;

static void absorb(digest *sum, canvas *pixels) {
    const size_t patches = (size_t)(pixels->width / PATCH) * (pixels->height / PATCH);
    float *values = allocate(patches * PATCH_VALUES * sizeof *values);
    canvas_to_patches(values, pixels);
    sum->crc = crc32_z(sum->crc, (const Bytef *)values, patches * PATCH_VALUES * sizeof *values);
    sum->patches += patches;
    free(values);
    canvas_free(pixels);
}

static void digest_image(digest *sum, int width, int height, const image_options *options, failure *why) {
    char *file;
    size_t size;
    write_noise(allocated(open_memstream(&file, &size)), width, height, 0);
    canvas pixels;
    if (image_load(&pixels, &(image_plan){0}, (uint8_t *)file, size, options, why)) absorb(sum, &pixels);
    free(file);
}

// The names have no leading zeros, so only natural order puts them right.
static void digest_frames(digest *sum, int width, int height, int frames, const image_options *options, failure *why) {
    char folder[] = "/tmp/glmvis-frames-XXXXXX", path[64];
    allocated(mkdtemp(folder));
    for (int i = 0; i < frames; i++) {
        snprintf(path, sizeof path, "%s/%d.ppm", folder, i);
        write_noise(allocated(fopen(path, "w")), width, height, i);
    }
    canvas pixels;
    const media_options chosen = {.video = {*options, DEFAULT_FPS, .max_frames = DEFAULT_MAX_FRAMES}};
    media *clip = media_open(&(media_source){.path = folder}, &chosen, why);
    for (int pair = 0; clip && pair < media_plan_of(clip).parts && media_read(clip, &pixels, why); pair++)
        absorb(sum, &pixels);
    media_close(clip);
    for (int i = 0; i < frames; i++) {
        snprintf(path, sizeof path, "%s/%d.ppm", folder, i);
        unlink(path);
    }
    rmdir(folder);
}

static void check_patches(const double *row) {
    const int width = (int)row[0], height = (int)row[1], frames = (int)row[2];
    const image_options options = {(int)row[3], (int)row[4], .background = BACKGROUND_AUTO};
    digest sum = {0};
    failure why = {0};
    if (frames)
        digest_frames(&sum, width, height, frames, &options, &why);
    else
        digest_image(&sum, width, height, &options, &why);
    CHECK(sum.patches == (size_t)row[5] && sum.crc == (uLong)row[6],
          "%d x %d x %d in %d to %d tokens: %zu patches differ. %s", width, height, frames, options.min_tokens,
          options.max_tokens, sum.patches, why.text);
}

TEST(patches_equal_transformers) { for_each_golden("tests/golden/patches.txt", 7, check_patches); }

static void check_sampling(const double *row) {
    sampling chosen;
    sampling_choose(&chosen, (int)row[0], row[1], row[2], (int)row[3]);
    CHECK(chosen.count == row[4] && crc32(0, (const Bytef *)chosen.frames, chosen.count * sizeof(int)) == (uLong)row[5],
          "%g frames at %g a second, sampled at %g up to %g: %d frames differ", row[0], row[1], row[2], row[3],
          chosen.count);
}

TEST(sampling_equals_transformers) { for_each_golden("tests/golden/sampling.txt", 6, check_sampling); }

// From 1 to `most`, with small values as likely as large ones.
static int random_size(int most) { return (int)pow(most + 1.0, random_bits() * 0x1p-32); }

TEST(any_layout_keeps_its_budget_and_its_shape) {
    for (int trial = 0; trial < 200000; trial++) {
        const int width = random_size(MAX_IMAGE_SIDE), height = random_size(MAX_IMAGE_SIDE);
        const int most = random_size(MAX_BATCH_TOKENS), least = random_size(most);
        layout out;
        failure why;
        CHECK(layout_choose(&out, width, height, 2, least, most, &why), "%s", why.text);
        const long tokens = (long)(out.canvas_width / CELL) * (out.canvas_height / CELL);
        const long own_tokens = (long)((width + CELL - 1) / CELL) * ((height + CELL - 1) / CELL);
        const bool fits = out.canvas_width % CELL == 0 && out.canvas_height % CELL == 0 && tokens >= 1 &&
                          tokens <= most && out.content_width >= 1 && out.content_width <= out.canvas_width &&
                          out.content_height >= 1 && out.content_height <= out.canvas_height;
        const bool same_shape =
            fabs((double)out.content_width * height - (double)out.content_height * width) <= width + height;
        const bool untouched = out.content_width == width && out.content_height == height && tokens == own_tokens;
        const bool within = (double)width * height >= (double)least * CELL * CELL && own_tokens <= most;
        CHECK(fits && same_shape && (untouched || !within), "%d x %d in %d to %d tokens gives %d x %d on %d x %d",
              width, height, least, most, out.content_width, out.content_height, out.canvas_width, out.canvas_height);
    }
}

TEST(budgets_past_the_limits_are_refused) {
    layout out;
    failure why;
    CHECK(!layout_choose(&out, 64, 64, 2, INT32_MAX / 2, INT32_MAX, &why) &&
              strstr(why.text, "lower the option max_tokens"),
          "a huge least budget passes");
    CHECK(!layout_choose(&out, 16000, 12000, 2, 16, 240000, &why), "a canvas over the largest batch passes");
    CHECK(!layout_choose(&out, 64, 64, 40, 1, 19, &why) && strstr(why.text, "at least 20"), "20 pairs fit 19 tokens");
}

TEST(the_fastest_resize_equals_the_portable_one) {
    SKIP_UNLESS(resize_fastest() != &resize_portable, "this processor has no AVX2");
    enum { MOST = 300, STRIDE = 3 * MOST + RESIZE_SLACK };
    static uint8_t in[MOST][STRIDE], out[2][RESIZE_LINES][STRIDE];
    const uint8_t *lines[MOST];
    for (int y = 0; y < MOST; y++) {
        lines[y] = in[y];
        for (int x = 0; x < STRIDE; x++) in[y][x] = random_bits() % 2 ? random_bits() : 255 * (random_bits() % 2);
    }
    const resize_kernels *kernels[] = {&resize_portable, resize_fastest()};
    for (int trial = 0; trial < 3000; trial++) {
        const int inputs = random_size(MOST), outputs = random_size(MOST), index = (int)(random_bits() % outputs);
        const size_t bytes = (size_t)3 * outputs;
        resize_filter filter;
        bool same = resize_filter_make(&filter, inputs, outputs, trial % 2);
        for (int k = 0; same && k < 2; k++) kernels[k]->horizontal(out[k][0], STRIDE, in[0], STRIDE, &filter);
        for (int line = 0; line < RESIZE_LINES; line++) same &= memcmp(out[0][line], out[1][line], bytes) == 0;
        for (int k = 0; same && k < 2; k++) kernels[k]->vertical(out[k][0], lines, &filter, index, bytes);
        resize_filter_free(&filter);
        CHECK(same && memcmp(out[0][0], out[1][0], bytes) == 0, "%d to %d differs", inputs, outputs);
    }
}
