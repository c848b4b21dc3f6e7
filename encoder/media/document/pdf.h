// PDF, by poppler's programs pdfinfo and pdftoppm. The functions are those of document.h.
#pragma once
#include "encoder/media/document/document.h"

#include <stdio.h>

bool pdf_find_pages(page_list *out, media_file *file, const page_ranges *wanted, failure *why);
bool pdf_inspect_page(image_plan *plan, const page_place *place, int dpi, const image_options *options, failure *why);
uint8_t *pdf_load_page(char damage[DAMAGE_BYTES], const media_file *file, const page_place *place, int dpi,
                       const image_options *options, failure *why);

// Their parsers, for the fuzzer: of what pdfinfo prints, and of a file's end.
bool pdf_read_info(page_list *out, FILE *lines, const page_ranges *wanted, failure *why);
bool pdf_is_cut(const media_file *file);
