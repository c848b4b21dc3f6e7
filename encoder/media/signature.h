// What a file is, by how it starts.
#pragma once
#include "encoder/media/image/span.h"

typedef enum {
    SIGNATURE_UNKNOWN,
    SIGNATURE_IMAGE,
    SIGNATURE_TIFF, // an image or a document
    SIGNATURE_PDF,
    SIGNATURE_VIDEO,
} signature;

// No more are looked at.
enum { SIGNATURE_BYTES = 1024 };

signature signature_of(span file);
