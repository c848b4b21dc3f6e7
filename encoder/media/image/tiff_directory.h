// The directories of a TIFF or of EXIF, read without libtiff: enough to find a file's pages quickly.
#pragma once
#include "base/failure.h"
#include "encoder/media/image/span.h"

typedef struct {
    span file, entries;
    bool big_endian;
    size_t offset_bytes; // 4, or 8 in a BigTIFF
    uint64_t next;       // directory, or 0
    bool is_cut;
} tiff_directory;

bool tiff_has_signature(span file);
// Its offset, or 0.
uint64_t tiff_first_directory(span file);
// Fails if there is not even a part of one there.
bool tiff_directory_at(tiff_directory *out, span file, uint64_t offset);
// The one whole number that a tag holds.
int64_t tiff_number(const tiff_directory *self, uint32_t tag, int64_t fallback);
// Whether the file holds the directory, its strips or tiles, and the values that say how to read them.
bool tiff_has_all_pixels(span file, uint64_t directory);

typedef struct {
    uint64_t *directories; // their offsets; the caller frees them, even after a failure
    size_t count;
} tiff_pages;

// Thumbnails, masks and a pyramid's lower levels are no pages, so a camera's raw file has none. If the file is cut
// short of a directory, that one stands for all that is lost, and cannot be read.
enum { MAX_PAGES = 65535 };
bool tiff_find_pages(tiff_pages *out, span file, failure *why);

// What follows the last byte that a directory refers to.
span tiff_after_end(span file);
