#include "encoder/commands/bench/workload.h"

#include "encoder/media/image/geometry.h"
#include "encoder/media/image/image.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    int width, height;
} NAMED[] = {{"224", 224, 224},    {"448", 448, 448},     {"vga", 640, 480},
             {"1024", 1024, 1024}, {"1080p", 1920, 1080}, {"12mp", 4032, 3024}};

// Takes `before` and a number of up to six digits off the front of the text.
static bool take_number(int *out, const char **text, const char *before) {
    const char *digits = *text + strlen(before);
    if (strncmp(*text, before, strlen(before)) != 0) return false;
    const size_t length = strspn(digits, "0123456789");
    if (length < 1 || length > 6) return false;
    *out = (int)strtol(digits, NULL, 10);
    *text = digits + length;
    return *out > 0;
}

// 224x64 is 64 images of the size named 224, and 224x224x1 is one.
static bool take_part(int *width, int *height, int *count, const char **text) {
    const size_t length = strcspn(*text, "x+"), whole = strcspn(*text, "+");
    const bool has_two_x = memchr(*text + length, 'x', whole - length) != memrchr(*text, 'x', whole);
    *width = 0;
    *count = 1;
    for (size_t i = 0; i < sizeof NAMED / sizeof *NAMED && !has_two_x; i++)
        if (strlen(NAMED[i].name) == length && !strncmp(*text, NAMED[i].name, length)) {
            *width = NAMED[i].width;
            *height = NAMED[i].height;
        }
    if (*width)
        *text += length;
    else if (!take_number(width, text, "") || !take_number(height, text, "x"))
        return false;
    return (**text != 'x' || take_number(count, text, "x")) && (**text == '+' || **text == '\0');
}

static uint32_t hash(uint32_t x, uint32_t y, uint32_t salt) {
    uint32_t mixed = x * 0x9e3779b1u ^ y * 0x85ebca77u ^ salt * 0xc2b2ae3du;
    mixed = (mixed ^ mixed >> 15) * 0x2c1b3c6du;
    return mixed ^ mixed >> 13;
}

// Detail at every scale, as in a photograph. Flat pictures would flatter a card: they draw less power.
static void paint(uint8_t *pixels, const layout *size, int seed) {
#pragma omp parallel for
    for (int y = 0; y < size->content_height; y++)
        for (int x = 0; x < size->content_width; x++) {
            uint8_t *pixel = pixels + 3 * ((size_t)y * size->canvas_width + x);
            for (int scale = 0; scale < 4; scale++) {
                const uint32_t noise = hash(x >> 2 * scale, y >> 2 * scale, 4 * seed + scale);
                for (int c = 0; c < 3; c++) pixel[c] += noise >> 8 * c & ((16 << scale) - 1);
            }
        }
}

static bool add_picture(workload *self, const layout *size, failure *why) {
    canvas *grown = realloc(self->canvases, (self->count + 1) * sizeof *grown);
    if (grown) self->canvases = grown;
    uint8_t *pixels = grown ? calloc((size_t)size->canvas_width * size->canvas_height, 3) : NULL;
    if (!pixels) return fail(why, "out of memory");
    paint(pixels, size, self->count);
    self->canvases[self->count++] = (canvas){{pixels, pixels}, size->canvas_width, size->canvas_height};
    return true;
}

static bool read_workload(workload *out, const char *name, bool with_pictures, failure *why) {
    *out = (workload){0};
    const char *text = name;
    do {
        int width, height, count;
        layout size;
        if (!take_part(&width, &height, &count, &text))
            return fail(why, "'%s' is no workload; `glmvis bench --help` gives their forms", name);
        if (!layout_choose(&size, width, height, 2, DEFAULT_MIN_TOKENS, DEFAULT_MAX_TOKENS, why)) return false;
        for (int i = 0; i < count; i++) {
            out->patches += size.canvas_width / PATCH * (size.canvas_height / PATCH);
            if (out->patches > MAX_BATCH_TOKENS * CELL_PATCHES)
                return fail(why, "'%s' is more than the %d tokens of one batch", name, MAX_BATCH_TOKENS);
            if (with_pictures && !add_picture(out, &size, why)) return false;
        }
    } while (*text++ == '+');
    return true;
}

bool workload_check(const char *name, failure *why) { return read_workload(&(workload){0}, name, false, why); }

bool workload_make(workload *out, const char *name, failure *why) { return read_workload(out, name, true, why); }

void workload_free(workload *self) {
    for (int i = 0; i < self->count; i++) free((void *)self->canvases[i].frames[0]);
    free(self->canvases);
}

void workload_flop(double flop[STEPS], const workload *self, int depth) {
    const double rows = self->patches, tokens = rows / CELL_PATCHES;
    double scores = 0;
    for (int i = 0; i < self->count; i++) {
        const double patches = (double)self->canvases[i].width * self->canvases[i].height / (PATCH * PATCH);
        scores += patches * patches;
    }
    flop[STEP_EMBED] = 2 * rows * PATCH_VALUES * WIDTH;
    flop[STEP_QKV] = 2 * rows * depth * WIDTH * 3 * WIDTH;
    flop[STEP_ATTEND] = 2 * scores * depth * 2 * WIDTH;
    flop[STEP_PROJECT] = 2 * rows * depth * WIDTH * WIDTH;
    flop[STEP_MLP] = 2 * rows * depth * 3 * WIDTH * HIDDEN;
    flop[STEP_MERGE] = 2 * tokens * OUT_WIDTH * (CELL_PATCHES * WIDTH + OUT_WIDTH + 3 * MERGER_HIDDEN);
}
