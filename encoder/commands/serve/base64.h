// Base64, and the data URLs that hold files in it.
#pragma once
#include "base/failure.h"
#include "encoder/media/image/span.h"

// With a NUL at its end. The caller frees it.
char *base64_encode(const void *bytes, size_t size);

// Decodes in place. It takes either alphabet, skips line ends and spaces, and needs no padding.
bool base64_decode(span *out, char *text, failure *why);

bool is_data_url(const char *text);
// Decodes in place. The media type is ignored, since a file's own bytes tell it better.
bool data_url_decode(span *out, char *url, failure *why);
