// Some pages of a document as frames, in order. They are read on all cores.
#pragma once
#include "encoder/media/document/document.h"
#include "encoder/media/read_ahead.h"

// All zeros may be closed.
typedef struct {
    const media_file *file;
    const image_options *options;
    int dpi;
    page_list pages;
    image_plan *plans; // of each
    bool names_pages;  // in failures
    read_ahead frames;
    char complaints[MAX_AHEAD][DAMAGE_BYTES];
    size_t peak_bytes;
    char damage[DAMAGE_BYTES + 32]; // of the first page that had any
} page_reader;

// For a reader whose first four fields are set. Finds the size of each page.
bool page_reader_plan(page_reader *self, failure *why);
// `index` counts up from 0. The caller frees the frame.
uint8_t *page_reader_take(page_reader *self, int index, failure *why);
void page_reader_close(page_reader *self);
