// Paints one frame of a canvas from RGB lines as a file stores them, resizing them and turning them upright as they
// arrive. A source that yields its lines in order is thus never held whole:
//     for (band next; painter_next(out, &next);) fill(next);
#pragma once
#include "encoder/media/image/geometry.h"
#include "encoder/media/image/orientation.h"

#include <stddef.h>
#include <stdint.h>

// Room for `lines` lines of the source, from line `first` on.
typedef struct {
    uint8_t *pixels;
    size_t stride;
    int width, first, lines;
} band;

typedef struct painter painter;

// `sizes` are those of the upright picture.
painter *painter_open(const layout *sizes, int orientation, failure *why);
// Takes in the band that it gave last, and gives the next. Returns false once the frame is complete.
bool painter_next(painter *self, band *next);
// Returns the frame, for the caller to free.
uint8_t *painter_close(painter *self);
// The same if it is `complete`; otherwise frees the frame too, and returns NULL.
uint8_t *painter_finish(painter *self, bool complete);

// The most memory that a painter holds, its frame included.
size_t painter_bytes(const layout *sizes, int orientation);

// malloc, with a request for huge pages: faulting in a photograph by 4 KB costs as much as resizing it.
void *pixels_allocate(size_t bytes);
