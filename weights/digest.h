// The hashes by which a hub names its files: SHA-256 for large ones, and git's SHA-1 of a blob for the rest.
#pragma once
#include "base/failure.h"

#include <stddef.h>

enum { SHA1_DIGITS = 40, SHA256_DIGITS = 64 };

typedef struct {
    char hex[SHA256_DIGITS + 1];
} digest;

// Takes 40 or 64 hex digits, bare or as an ETag quotes them. False for anything else, and for NULL.
bool digest_parse(digest *out, const char *text);

bool digest_sha256(digest *out, const void *bytes, size_t size, failure *why);

// Hashes a file in the way that gave `like`, or with NULL by SHA-256. The failure names the file.
bool digest_file(digest *out, const char *path, const digest *like, failure *why);
