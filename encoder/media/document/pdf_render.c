// One page of a PDF, from a pdftoppm of its own. It shows what a viewer does: the crop box, on white.
#include "encoder/media/document/pdf.h"
#include "encoder/media/image/painter.h"
#include "encoder/media/program.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

enum { POINTS_PER_INCH = 72, MAX_SECONDS = 60, PAPER = 255 };

static bool choose_layout(layout *sizes, const page_place *place, int dpi, const image_options *options, failure *why) {
    const double width = ceil(place->width * dpi / POINTS_PER_INCH),
                 height = ceil(place->height * dpi / POINTS_PER_INCH);
    if (!(width >= 1 && height >= 1)) return fail(why, "the PDF is damaged (the page has no size); download it again");
    if (width > MAX_IMAGE_SIDE || height > MAX_IMAGE_SIDE || width * height > MAX_IMAGE_PIXELS)
        return fail(why, "%.0f x %.0f pixels is past the limit of %d megapixels, or %d on a side; lower the option dpi",
                    width, height, MAX_IMAGE_PIXELS / 1000000, MAX_IMAGE_SIDE);
    return layout_choose(sizes, (int)width, (int)height, 2, options->min_tokens, options->max_tokens, why);
}

bool pdf_inspect_page(image_plan *plan, const page_place *place, int dpi, const image_options *options, failure *why) {
    layout sizes;
    if (!choose_layout(&sizes, place, dpi, options, why)) return false;
    const size_t rendering = (size_t)4 * sizes.width * sizes.height;
    *plan = (image_plan){sizes.width, sizes.height, sizes.canvas_width, sizes.canvas_height,
                         .peak_bytes = rendering + painter_bytes(&sizes, UPRIGHT)};
    return true;
}

// pdfinfo rounds a page's size, so the picture may be a pixel short of it.
static bool read_picture(painter *out, bool *is_blank, FILE *ppm, const layout *sizes) {
    char lines[3][32];
    double sides[2];
    for (int i = 0; i < 3; i++)
        if (!fgets(lines[i], sizeof lines[i], ppm)) return false;
    if (strcmp(lines[0], "P6\n") != 0 || !read_numbers(sides, 2, lines[1], "")) return false;
    if ((sides[0] != sizes->width && sides[0] != sizes->width - 1) ||
        (sides[1] != sizes->height && sides[1] != sizes->height - 1))
        return false;
    *is_blank = true;
    for (band next; painter_next(out, &next);)
        for (int y = 0; y < next.lines; y++) {
            uint8_t *line = next.pixels + y * next.stride;
            const size_t size = next.first + y < sides[1] ? 3 * (size_t)sides[0] : 0,
                         full_size = (size_t)3 * next.width;
            if (fread(line, 1, size, ppm) != size) return false;
            memset(line + size, PAPER, full_size - size);
            *is_blank = *is_blank && *line == PAPER && !memcmp(line, line + 1, full_size - 1);
        }
    return true;
}

// poppler draws what it can of a broken page, and ends well. These messages mean that a part of it is missing.
static bool tells_of_loss(const char *message) {
    static const char *const phrases[] = {"flate",
                                          "LZW",
                                          "DCT",
                                          "JPX",
                                          "JPEG",
                                          "JBIG2",
                                          "CCITTFax",
                                          "XObject",
                                          "Bad image",
                                          "page contents",
                                          "Unknown operator",
                                          "Unknown filter",
                                          "Illegal character",
                                          "Unterminated",
                                          "No font in show",
                                          "Out of memory",
                                          "Missing language pack",
                                          "Missing 'endstream'"};
    for (size_t i = 0; i < sizeof phrases / sizeof phrases[0]; i++)
        if (strcasestr(message, phrases[i])) return true;
    return false;
}

static bool judge(char damage[DAMAGE_BYTES], program *renderer, bool is_whole, bool is_blank, failure *why) {
    const program_outcome outcome = program_wait(renderer, why);
    if (outcome == PROGRAM_KILLED) return false;
    bool is_lost = outcome == PROGRAM_FAILED || !is_whole, has_cause = false;
    char said[DAMAGE_BYTES] = "";
    for (char line[DAMAGE_BYTES]; !has_cause && fgets(line, sizeof line, renderer->messages);) {
        if (!strstr(line, " Error") && !is_lost) continue; // a warning
        has_cause = tells_of_loss(line);
        if (has_cause || !*said) snprintf(said, sizeof said, "%.*s", (int)strcspn(line, "\n"), line);
    }
    if (strstr(said, "Missing language pack"))
        return fail(why, "its script needs the package poppler-data; install it");
    is_lost |= has_cause || (is_blank && *said);
    if (is_lost)
        return fail(why, "the PDF is damaged (%s); copy or download it again",
                    *said ? said : "the page cannot be rendered");
    if (*said) snprintf(damage, DAMAGE_BYTES, "%s", said);
    return true;
}

static bool render(painter *out, char damage[DAMAGE_BYTES], int input, int page, int dpi, const layout *sizes,
                   failure *why) {
    char texts[4][16];
    const int numbers[] = {page, dpi, sizes->width, sizes->height};
    for (int i = 0; i < 4; i++) snprintf(texts[i], sizeof texts[i], "%d", numbers[i]);
    const char *arguments[] = {"pdftoppm", "-f",     texts[0], "-l",     texts[0],   "-r",          texts[1],
                               "-W",       texts[2], "-H",     texts[3], "-cropbox", PROGRAM_INPUT, NULL};
    program renderer;
    if (!program_start(&renderer, &(invocation){arguments, "poppler-utils", input, .seconds = MAX_SECONDS}, why))
        return false;
    bool is_blank = false;
    const bool is_whole = read_picture(out, &is_blank, renderer.output, sizes);
    const bool rendered = judge(damage, &renderer, is_whole, is_blank, why);
    program_close(&renderer);
    return rendered;
}

uint8_t *pdf_load_page(char damage[DAMAGE_BYTES], const media_file *file, const page_place *place, int dpi,
                       const image_options *options, failure *why) {
    layout sizes;
    painter *out = choose_layout(&sizes, place, dpi, options, why) ? painter_open(&sizes, UPRIGHT, why) : NULL;
    return out ? painter_finish(out, render(out, damage, file->descriptor, place->number, dpi, &sizes, why)) : NULL;
}
