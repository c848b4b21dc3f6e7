#include "encoder/media/document/page_ranges.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

// Takes a number off `rest`, or returns `fallback`.
static int take_number(const char **rest, int fallback) {
    if (!isdigit((unsigned char)**rest)) return fallback;
    const long number = strtol(*rest, (char **)rest, 10);
    return (int)MIN(number, INT_MAX);
}

bool page_ranges_parse(page_ranges *out, const char *text, failure *why) {
    *out = (page_ranges){0};
    do {
        if (out->count == MAX_PAGE_RANGES) return fail(why, "expected at most %d ranges", MAX_PAGE_RANGES);
        const int first = take_number(&text, 0);
        int last = first;
        if (*text == '-') {
            text++;
            last = take_number(&text, INT_MAX);
        }
        if (first < 1 || last < first || (*text && *text != ','))
            return fail(why, "expected page numbers from 1 and rising ranges, such as 1-3,7,10-");
        out->ranges[out->count].first = first;
        out->ranges[out->count++].last = last;
    } while (*text++);
    return true;
}

bool page_ranges_include(const page_ranges *self, int page) {
    for (int i = 0; i < self->count; i++)
        if (page >= self->ranges[i].first && page <= self->ranges[i].last) return true;
    return self->count == 0;
}

void page_ranges_bounds(const page_ranges *self, int *first, int *last) {
    *first = self->count ? INT_MAX : 1;
    *last = self->count ? 1 : INT_MAX;
    for (int i = 0; i < self->count; i++) {
        *first = MIN(*first, self->ranges[i].first);
        *last = MAX(*last, self->ranges[i].last);
    }
}
