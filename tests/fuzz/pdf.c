// Any bytes as a PDF's end, and as a line with a choice of pages that is followed by pdfinfo's report.
#include "encoder/media/document/pdf.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const media_file file = file_of_bytes(data, size);
    pdf_is_cut(&file);
    FILE *lines = fmemopen((void *)data, size, "r");
    if (!lines) return 0;
    char choice[512] = "";
    page_ranges wanted;
    page_list pages = {0};
    failure why;
    if (fscanf(lines, "%511[^\n]", choice) != 1 || !page_ranges_parse(&wanted, choice, &why)) wanted.count = 0;
    const bool read = pdf_read_info(&pages, lines, &wanted, &why);
    for (size_t i = 0; read && i < pages.count; i++) {
        if (!page_ranges_include(&wanted, pages.places[i].number) || pages.places[i].number > pages.total) abort();
        pdf_inspect_page(&(image_plan){0}, &pages.places[i], DEFAULT_DPI, &(image_options){4, .max_tokens = 16}, &why);
    }
    free(pages.places);
    fclose(lines);
    return 0;
}
