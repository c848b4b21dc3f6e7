// What a file in a folder or an archive is, whether a run takes it, and the count of those that it does not.
#pragma once
#include "encoder/media/signature.h"

typedef enum {
    FILE_IMAGE,
    FILE_TIFF, // an image or a document
    FILE_PDF,
    FILE_VIDEO,
    FILE_ARCHIVE,
    FILE_UNSUPPORTED, // a picture or a document in a format that is not read
    FILE_UNKNOWN,
    FILE_SIDECAR, // a caption, a label, an embedding
    FILE_HIDDEN,
    // These are only reasons for passing over.
    FILE_MISNAMED,
    FILE_WITHOUT_PAGES,
    FILE_NO_FRAME,
    FILE_KINDS,
} file_kind;

file_kind kind_by_name(const char *name);
// By the first SIGNATURE_BYTES. Anything in gzip counts as an archive.
file_kind kind_by_content(span start);
// The same for a path. Only a regular file is opened.
file_kind kind_by_reading(const char *path);

// Images are always taken.
typedef struct {
    bool videos, documents;
} taken_kinds;

bool kind_is_taken(file_kind kind, taken_kinds taken);
// Whether a file of this kind may have pages or members.
bool kind_may_hold_several(file_kind kind);

// All zeros is a count of none.
typedef struct {
    size_t counts[FILE_KINDS];
    char examples[FILE_KINDS][256];
} passed_over;

void passed_over_add(passed_over *self, file_kind kind, const char *path);
// A line for each kind, with the remedy. `quiet` leaves out sidecars and hidden files.
void passed_over_report(const passed_over *self, bool quiet);
