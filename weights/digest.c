#include "weights/digest.h"

#include "base/library.h"
#include "base/mapping.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#if OPENSSL_VERSION_NUMBER < 0x30000000L
#define LIBCRYPTO "libcrypto.so.1.1"
#else
#define LIBCRYPTO "libcrypto.so." OPENSSL_MSTR(OPENSSL_SHLIB_VERSION)
#endif

#define FUNCTIONS(X)                                                                                                   \
    X(EVP_MD_CTX_new)                                                                                                  \
    X(EVP_MD_CTX_free)                                                                                                 \
    X(EVP_DigestInit)                                                                                                  \
    X(EVP_DigestUpdate)                                                                                                \
    X(EVP_DigestFinal)                                                                                                 \
    X(EVP_sha1)                                                                                                        \
    X(EVP_sha256)
static struct { FUNCTIONS(LIBRARY_POINTER) } api;
static optional_library library = {"hashing", "openssl", LIBCRYPTO, FUNCTIONS(LIBRARY_NAME), .pointers = &api};

bool digest_parse(digest *out, const char *text) {
    if (!text) return false;
    text += strspn(text, "W/\"");
    const size_t digits = strspn(text, "0123456789abcdef");
    if ((digits != SHA1_DIGITS && digits != SHA256_DIGITS) || (text[digits] && text[digits] != '"')) return false;
    snprintf(out->hex, sizeof out->hex, "%.*s", (int)digits, text);
    return true;
}

static bool hash(digest *out, const void *bytes, size_t size, bool as_git_blob, failure *why) {
    if (!library_require(&library, why)) return false;
    char opening[32];
    const int opening_bytes = as_git_blob ? snprintf(opening, sizeof opening, "blob %zu", size) + 1 : 0;
    uint8_t sum[EVP_MAX_MD_SIZE];
    unsigned sum_bytes = 0;
    EVP_MD_CTX *state = api.EVP_MD_CTX_new();
    const bool hashed = state && api.EVP_DigestInit(state, as_git_blob ? api.EVP_sha1() : api.EVP_sha256()) &&
                        api.EVP_DigestUpdate(state, opening, opening_bytes) &&
                        api.EVP_DigestUpdate(state, bytes, size) && api.EVP_DigestFinal(state, sum, &sum_bytes);
    api.EVP_MD_CTX_free(state);
    for (size_t i = 0; i < sum_bytes; i++) snprintf(out->hex + 2 * i, 3, "%02x", sum[i]);
    return hashed || fail(why, "OpenSSL could not compute a hash; check its configuration");
}

bool digest_sha256(digest *out, const void *bytes, size_t size, failure *why) {
    return hash(out, bytes, size, false, why);
}

bool digest_file(digest *out, const char *path, const digest *like, failure *why) {
    mapping file;
    const bool hashed = mapping_open(&file, path, why) &&
                        hash(out, file.bytes, file.size, like && strlen(like->hex) == SHA1_DIGITS, why) &&
                        mapping_is_intact(&file, why);
    mapping_close(&file);
    return hashed || fail(why, "%s: %s", path, why->text);
}
