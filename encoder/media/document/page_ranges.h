// Which pages of a document are wanted, as in "1-3,7,10-".
#pragma once
#include "base/failure.h"

enum { MAX_PAGE_RANGES = 64 };

// With no range, all are.
typedef struct {
    int count;
    struct {
        int first, last;
    } ranges[MAX_PAGE_RANGES];
} page_ranges;

bool page_ranges_parse(page_ranges *out, const char *text, failure *why);
bool page_ranges_include(const page_ranges *self, int page);
// The least and the greatest page that may be wanted.
void page_ranges_bounds(const page_ranges *self, int *first, int *last);
