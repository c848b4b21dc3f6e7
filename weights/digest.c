#include "weights/digest.h"

#include "base/library.h"
#include "base/mapping.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#define FUNCTIONS(X)                                                                                                   \
    X(EVP_MD_CTX_new)                                                                                                  \
    X(EVP_MD_CTX_free)                                                                                                 \
    X(EVP_DigestInit)                                                                                                  \
    X(EVP_DigestUpdate)                                                                                                \
    X(EVP_DigestFinal)                                                                                                 \
    X(EVP_sha1)                                                                                                        \
    X(EVP_sha256)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;

bool digest_parse(digest *out, const char *text) {
    if (!text) return false;
    text += strspn(text, "W/\"");
    const size_t digits = strspn(text, "0123456789abcdef");
    if ((digits != SHA1_DIGITS && digits != SHA256_DIGITS) || (text[digits] && text[digits] != '"')) return false;
    snprintf(out->hex, sizeof out->hex, "%.*s", (int)digits, text);
    return true;
}

bool digest_file(digest *out, const char *path, const digest *like, failure *why) {
    if (!library_load("libcrypto.so.3", FUNCTIONS(LIBRARY_NAME), &api, why))
        return fail(why, "checking a download needs libcrypto (%s); install the package openssl", why->text);
    mapping file;
    if (!mapping_open(&file, path, why)) return fail(why, "%s: %s", path, why->text);
    const bool is_git_blob = strlen(like->hex) == SHA1_DIGITS;
    char opening[32];
    const int opening_bytes = is_git_blob ? snprintf(opening, sizeof opening, "blob %zu", file.size) + 1 : 0;

    uint8_t hash[EVP_MAX_MD_SIZE];
    unsigned hash_bytes = 0;
    EVP_MD_CTX *state = api.EVP_MD_CTX_new();
    const bool hashed = state && api.EVP_DigestInit(state, is_git_blob ? api.EVP_sha1() : api.EVP_sha256()) &&
                        api.EVP_DigestUpdate(state, opening, opening_bytes) &&
                        api.EVP_DigestUpdate(state, file.bytes, file.size) &&
                        api.EVP_DigestFinal(state, hash, &hash_bytes);
    api.EVP_MD_CTX_free(state);
    const bool intact = mapping_is_intact(&file, why);
    mapping_close(&file);
    if (!intact) return fail(why, "%s: %s", path, why->text);
    for (size_t i = 0; i < hash_bytes; i++) snprintf(out->hex + 2 * i, 3, "%02x", hash[i]);
    return hashed || fail(why, "%s: OpenSSL could not hash it; check OpenSSL's configuration", path);
}
