// The pages of a PDF or a TIFF. Any number of threads may read pages of one file at once.
#pragma once
#include "encoder/media/document/page_ranges.h"
#include "encoder/media/file.h"
#include "encoder/media/image/image.h"

enum { DEFAULT_DPI = 150, MAX_DPI = 2400 };

// All that it takes to read a page without looking through its document again.
typedef struct {
    int number;           // from 1
    uint64_t directory;   // in a TIFF; otherwise 0
    double width, height; // of a PDF's page as it is shown, in points
} page_place;

typedef struct {
    page_ranges pages;
    int dpi;          // of a PDF
    page_place place; // if it has a number, the input is this one page
} document_options;

typedef struct {
    page_place *places; // the wanted ones, in order; the caller frees them, even after a failure
    size_t count;
    int total;
} page_list;

// For a PDF, or a TIFF that is in memory. A TIFF of one page is an image: it has a total of 1 or 0, and no places.
// Fails if a document has none of the wanted pages.
bool document_find_pages(page_list *out, media_file *file, const page_ranges *wanted, failure *why);

// Makes the file ready for the two functions below, which are as image_inspect_page and image_load_page.
bool document_prepare(media_file *file, const page_place *place, failure *why);
bool page_inspect(image_plan *plan, const media_file *file, const page_place *place, int dpi,
                  const image_options *options, failure *why);
// If the renderer met a fault that it could pass over, `damage` gets what it said.
enum { DAMAGE_BYTES = 160 };
uint8_t *page_load(char damage[DAMAGE_BYTES], const media_file *file, const page_place *place, int dpi,
                   const image_options *options, failure *why);

// If `path` is DOCUMENT/N, and DOCUMENT a regular file, returns the length of that and sets the number. Otherwise 0.
size_t page_path_split(const char *path, int *number);
#define NO_DOCUMENT "only a PDF, or a TIFF of several pages, has pages to name"
