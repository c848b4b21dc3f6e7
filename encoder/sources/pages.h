// A document as a folder of pages.
#pragma once
#include "encoder/sources/file_kind.h"
#include "encoder/sources/input.h"

// Sets what follows from an input's kind: whether it is a video, or a document and with which pages. A document that
// cannot be opened stays an image, with an error. Several threads may call it.
void input_take_kind(input *self, file_kind kind, const page_ranges *wanted);

// Whether it failed only for having none of the wanted pages.
static inline bool input_lacks_pages(const input *self) {
    return self->error && self->pages.total > 0 && !self->pages.count;
}

// One of a document's `pages`. It shares the document's bytes, if those are in memory.
input input_of_page(input *document, size_t index);
