// What others have published of the real weights. None of it has been confirmed here, but for the patches' hash.
#pragma once

typedef struct {
    const char *sha256, *description;
} published_file;

typedef struct {
    published_file files[2];    // each holds the official values
    const char *patches_sha256; // of det112.png, as float32
    double largest_value;       // of its embedding in float32, without the sign
    const char *credit;
} published_answers;

extern const published_answers PUBLISHED;
