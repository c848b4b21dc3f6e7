// Whether a file belongs to a store, so that a single output is never written over it.
#include "base/allocate.h"
#include "base/containers.h"
#include "base/paths.h"
#include "encoder/store/manifest.h"
#include "encoder/store/store.h"

#include <string.h>
#include <unistd.h>

// Takes over the path.
static bool exists(char *path) {
    const bool found = access(path, F_OK) == 0;
    free(path);
    return found;
}

bool is_matrix(const char *path) {
    return exists(format_text("%s" MATRIX_MANIFEST, path)) &&
           (exists(copy_text(path)) || exists(hidden_beside(path, MATRIX_PENDING)));
}

bool lies_beside_matrix(const char *path) {
    static const char *const endings[] = {MATRIX_MANIFEST, MATRIX_LIST, MATRIX_INDEX, NULL};
    for (const char *const *ending = endings; *ending; ending++) {
        const int stem = (int)strlen(path) - (int)strlen(*ending);
        if (stem > 0 && !strcmp(path + stem, *ending) && exists(format_text("%.*s" MATRIX_MANIFEST, stem, path)))
            return true;
    }
    return false;
}

// `name` is the file's path within the manifest's folder.
static bool manifest_covers(const char *manifest, const char *name, bool file_exists) {
    manifest_reader reader;
    const bool is_ours = manifest_reader_open(&reader, manifest, &(failure){0});
    const char *extension = manifest_extension(reader.header);
    bool covers = is_ours && !strchr(name, '/') && is_folder_manifest_name(name);
    for (manifest_entry entry; !covers && file_exists && extension && manifest_reader_next(&reader, &entry);
         manifest_entry_free(&entry)) {
        const size_t length = strlen(entry.name);
        covers = entry.has_result && !strncmp(name, entry.name, length) && !strcmp(name + length, extension);
    }
    manifest_reader_close(&reader);
    return covers;
}

// Asks the manifests of each folder above it.
static bool lies_in_folder_store(const char *real, bool file_exists) {
    bool covered = false;
    for (const char *slash = real; !covered && slash; slash = strchr(slash + 1, '/')) {
        if (!file_exists && !is_folder_manifest_name(slash + 1)) continue;
        char *folder = allocated(strndup(real, slash - real + 1)), **manifests;
        manifests_in_folder(&manifests, folder);
        for (long i = 0; !covered && i < arrlen(manifests); i++)
            covered = manifest_covers(manifests[i], slash + 1, file_exists);
        manifests_free(manifests);
        free(folder);
    }
    return covered;
}

bool check_belongs_to_no_store(const char *path, failure *why) {
    char *real = realpath(path, NULL);
    const bool file_exists = real;
    if (!file_exists) real = absolute_path(path);
    const bool belongs = lies_beside_matrix(real) || lies_in_folder_store(real, file_exists);
    free(real);
    return !belongs || fail(why, "%s belongs to the results of an earlier run; write elsewhere", path);
}
