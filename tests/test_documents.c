// A document through the library: whole, in parts and by page, from a path and from bytes.
#include "base/mapping.h"
#include "encoder/core/scheduler.h"
#include "tests/check.h"

#include <string.h>

#define PAIRS(...) ((const char *const[]){"stage", "patches", __VA_ARGS__, NULL})
#define DOCUMENT "tests/images/pages.tif"

static glmvis_encoder *encoder;
static glmvis_error error;

static glmvis_request *submit(glmvis_input input, const char *const *pairs) {
    if (!encoder) encoder = scheduler_start(NULL, 2, &(failure){0});
    glmvis_options *options = glmvis_options_parse(pairs, &error);
    glmvis_request *request = glmvis_submit(encoder, &input, options, &error);
    glmvis_options_free(options);
    return request;
}

static glmvis_result *encode(glmvis_input input, const char *const *pairs) {
    glmvis_request *request = submit(input, pairs);
    glmvis_result *result = glmvis_collect(request, -1, &error);
    glmvis_request_free(request);
    return result;
}

// Frees `part`.
static bool has_rows(const glmvis_result *whole, const glmvis_page *page, glmvis_result *part) {
    const float *rows = (float *)whole->values + page->first_row * whole->columns;
    const bool same = part && part->rows == page->rows &&
                      !memcmp(part->grid_thw, page->grid_thw, sizeof page->grid_thw) &&
                      !memcmp(part->values, (const void *)rows, page->rows * whole->columns * sizeof *rows);
    glmvis_result_free(part);
    return same;
}

TEST(every_way_to_a_page_gives_the_same_rows) {
    SKIP_UNLESS(strstr(image_formats(), "TIFF"), "libtiff is not installed");
    mapping file;
    CHECK(mapping_open(&file, DOCUMENT, &(failure){0}), "no fixture");
    glmvis_result *whole = encode(glmvis_bytes(file.bytes, file.size), PAIRS(NULL));
    mapping_close(&file);
    CHECK(whole && whole->media == GLMVIS_DOCUMENT && whole->page_count == 2, "%s", error.message);
    const glmvis_page *pages = whole->pages;
    CHECK(pages[1].number == 2 && pages[1].first_row == pages[0].rows && whole->rows == 2 * pages[0].rows, "rows");
    CHECK(has_rows(whole, &pages[0], encode(glmvis_path("tests/images/palette.png"), PAIRS(NULL))), "page 1");
    CHECK(has_rows(whole, &pages[1], encode(glmvis_path("tests/images/gray.png"), PAIRS(NULL))), "page 2");
    CHECK(has_rows(whole, &pages[1], encode(glmvis_path(DOCUMENT "/2"), PAIRS(NULL))), "by its path");
    CHECK(has_rows(whole, &pages[1], encode(glmvis_path(DOCUMENT), PAIRS("pages", "2-"))), "by the option");
    glmvis_request *request = submit(glmvis_path(DOCUMENT), PAIRS("in_parts", "true"));
    for (int i = 0; i < 2; i++) CHECK(has_rows(whole, &pages[i], glmvis_collect(request, -1, &error)), "part %d", i);
    glmvis_request_free(request);
    glmvis_result_free(whole);

    CHECK(!encode(glmvis_path(DOCUMENT "/3"), PAIRS(NULL)) && error.kind == GLMVIS_BAD_INPUT &&
              strstr(error.message, "2 pages"),
          "%s", error.message);
    glmvis_close(encoder);
}
