#include "encoder/media/read_ahead.h"

#include <stdlib.h>
#include <sys/param.h>

enum { AHEAD_BYTES = 768 << 20 };

size_t read_ahead_prepare(read_ahead *self, frame_loader *load, void *context, int count, size_t frame_bytes) {
    self->load = load;
    self->context = context;
    self->count = count;
    self->together = (int)MAX(1, MIN((size_t)MIN(MAX_AHEAD, count), AHEAD_BYTES / frame_bytes));
    return self->together * frame_bytes;
}

uint8_t *read_ahead_take(read_ahead *self, int index, failure *why) {
    const int slot = index % self->together, batch = slot ? 0 : MIN(self->together, self->count - index);
#pragma omp parallel for schedule(dynamic) if (batch > 1)
    for (int i = 0; i < batch; i++) self->frames[i] = self->load(self->context, index + i, &self->failures[i]);
    uint8_t *frame = self->frames[slot];
    self->frames[slot] = NULL;
    if (!frame) *why = self->failures[slot];
    return frame;
}

void read_ahead_free(read_ahead *self) {
    for (int i = 0; i < MAX_AHEAD; i++) free(self->frames[i]);
}
