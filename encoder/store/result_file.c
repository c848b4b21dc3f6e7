#include "encoder/store/result_file.h"

#include "base/allocate.h"
#include "base/mapping.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { SECTOR_BYTES = 512 };

static bool has_zero_sector(const mapping *file) {
    for (size_t at = 0; at < file->size; at += SECTOR_BYTES)
        if (is_all_zeros(file->bytes + at, MIN(SECTOR_BYTES, file->size - at))) return true;
    return false;
}

bool result_file_is_whole(uint64_t *checksum, const char *path, const manifest_entry *entry) {
    mapping file;
    failure ignored;
    bool whole = mapping_open(&file, path, &ignored) && (int64_t)file.size == entry->bytes;
    if (whole) *checksum = XXH3_64bits(file.bytes, file.size);
    whole = whole && (entry->checksum ? *checksum == entry->checksum : !has_zero_sector(&file));
    mapping_close(&file);
    return whole;
}

static bool is_remnant(const uint8_t *found, const uint8_t *whole, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (found[i] && found[i] != whole[i]) return false;
    return true;
}

bool result_file_may_be_ours(const char *path, const format *kind) {
    mapping file;
    if (!mapping_open(&file, path, &(failure){0})) return false;
    const size_t at = kind->signature_at;
    const bool may =
        !kind->signature || file.size <= at ||
        is_remnant(file.bytes + at, (const uint8_t *)kind->signature, MIN(strlen(kind->signature), file.size - at));
    mapping_close(&file);
    return may;
}

bool result_file_is_remnant(const char *path, const char *whole) {
    mapping found, wanted = {0};
    failure ignored;
    const bool is = mapping_open(&found, path, &ignored) && mapping_open(&wanted, whole, &ignored) &&
                    (is_all_zeros(found.bytes, found.size) ||
                     (found.size <= wanted.size && is_remnant(found.bytes, wanted.bytes, found.size)));
    mapping_close(&wanted);
    mapping_close(&found);
    return is;
}

bool result_file_remove(struct stat *removed, const char *folder, const manifest_entry *entry, const char *extension,
                        failure *why) {
    char *path = format_text("%s/%s%s", folder, entry->name, extension);
    struct stat status;
    const bool is_ours = entry->has_result && lstat(path, &status) == 0 && S_ISREG(status.st_mode) &&
                         (status.st_size == entry->bytes || status.st_size == 0);
    const bool done = !is_ours || remove_file(path, why);
    if (removed) *removed = is_ours ? status : (struct stat){0};
    for (char *slash; is_ours && (slash = strrchr(path + strlen(folder) + 1, '/'));) {
        *slash = '\0';
        if (rmdir(path)) break;
    }
    free(path);
    return done;
}
