#include "encoder/media/document/document.h"

#include "base/option.h"
#include "encoder/media/document/pdf.h"
#include "encoder/media/growing.h"
#include "encoder/media/image/tiff_directory.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

static bool find_tiff_pages(page_list *out, span file, const page_ranges *wanted, failure *why) {
    tiff_pages pages;
    bool found = tiff_find_pages(&pages, file, why);
    out->total = (int)pages.count;
    for (int i = 0; found && out->total > 1 && i < out->total; i++) {
        const page_place next = {i + 1, .directory = pages.directories[i]};
        if (page_ranges_include(wanted, next.number)) found = APPEND(&out->places, &out->count, &next, why);
    }
    free(pages.directories);
    return found;
}

bool document_find_pages(page_list *out, media_file *file, const page_ranges *wanted, failure *why) {
    *out = (page_list){0};
    const bool is_tiff = tiff_has_signature(file->bytes);
    if (is_tiff ? !find_tiff_pages(out, file->bytes, wanted, why) : !pdf_find_pages(out, file, wanted, why))
        return false;
    return out->count || (is_tiff && out->total <= 1) ||
           fail(why, "it has %d page%s, and none that was asked for", out->total, out->total == 1 ? "" : "s");
}

bool document_prepare(media_file *file, const page_place *place, failure *why) {
    return place->directory ? file_load(file, why) : file_share(file, why);
}

bool page_inspect(image_plan *plan, const media_file *file, const page_place *place, int dpi,
                  const image_options *options, failure *why) {
    if (!place->directory) return pdf_inspect_page(plan, place, dpi, options, why);
    return image_inspect_page(plan, file->bytes.data, file->size, place->directory, options, why);
}

uint8_t *page_load(char damage[DAMAGE_BYTES], const media_file *file, const page_place *place, int dpi,
                   const image_options *options, failure *why) {
    if (!place->directory) return pdf_load_page(damage, file, place, dpi, options, why);
    image_plan plan;
    return image_load_page(&plan, file->bytes.data, file->size, place->directory, options, why);
}

size_t page_path_split(const char *path, int *number) {
    const char *slash = strrchr(path, '/');
    if (!slash || slash[1] < '1' || slash[1] > '9' || !read_integer(number, slash + 1, 1, INT_MAX)) return 0;
    char document[PATH_MAX];
    struct stat status;
    snprintf(document, sizeof document, "%.*s", (int)(slash - path), path);
    return stat(document, &status) == 0 && S_ISREG(status.st_mode) ? (size_t)(slash - path) : 0;
}
