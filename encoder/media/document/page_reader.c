#include "encoder/media/document/page_reader.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

static bool name_page(const page_reader *self, size_t index, failure *why) {
    return self->names_pages && fail_as(why, why->kind, "page %d: %s", self->pages.places[index].number, why->text);
}

static uint8_t *load(void *reader, int index, failure *why) {
    page_reader *self = reader;
    char *complaint = self->complaints[index % MAX_AHEAD];
    *complaint = '\0';
    return page_load(complaint, self->file, &self->pages.places[index], self->dpi, self->options, why);
}

bool page_reader_plan(page_reader *self, failure *why) {
    self->plans = calloc(self->pages.count, sizeof *self->plans);
    if (!self->plans) return fail_out_of_memory(why);
    size_t largest = 1;
    for (size_t i = 0; i < self->pages.count; i++) {
        if (!page_inspect(&self->plans[i], self->file, &self->pages.places[i], self->dpi, self->options, why))
            return name_page(self, i, why);
        largest = MAX(largest, self->plans[i].peak_bytes);
    }
    self->peak_bytes = read_ahead_prepare(&self->frames, load, self, (int)self->pages.count, largest);
    return true;
}

uint8_t *page_reader_take(page_reader *self, int index, failure *why) {
    uint8_t *frame = read_ahead_take(&self->frames, index, why);
    const char *complaint = self->complaints[index % MAX_AHEAD];
    if (!frame)
        name_page(self, index, why);
    else if (*complaint && !*self->damage)
        snprintf(self->damage, sizeof self->damage, "page %d: %.*s", self->pages.places[index].number, DAMAGE_BYTES - 1,
                 complaint);
    return frame;
}

void page_reader_close(page_reader *self) {
    read_ahead_free(&self->frames);
    free(self->plans);
    free(self->pages.places);
}
