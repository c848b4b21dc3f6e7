// Any bytes as a manifest: it is vetted, opened, searched, added to and compacted, as in a run that resumes.
#include "base/allocate.h"
#include "encoder/store/ledger.h"

#include <string.h>
#include <unistd.h>

static const settings how = {.stop.kind = STAGE_OUTPUT};
static const input added = {.path = "in/added.jpg", .name = "added.jpg"};

// Every name in the file must be found, and must stay inside the output folder.
static void check_entries(manifest *opened, const char *path) {
    manifest_reader reader;
    failure why;
    if (!manifest_reader_open(&reader, fopen(path, "r"), path, &why)) abort();
    for (manifest_entry entry, found; manifest_reader_next(&reader, &entry); manifest_entry_free(&entry)) {
        char *padded = format_text("/%s/", entry.name);
        if (strstr(padded, "/../") || strstr(padded, "//")) abort();
        if (!manifest_find(opened, entry.name, &found) || strcmp(found.name, entry.name) != 0) abort();
        manifest_entry_sampled_alike(&found, &how, &why);
        manifest_entry_free(&found), free(padded);
    }
    manifest_reader_close(&reader);
}

static void resume(const char *path, const cJSON *header) {
    failure why;
    if (!manifest_vet(path, header, false, NULL, &why)) return;
    manifest *opened = manifest_open(path, header, &why);
    if (!opened || !manifest_append(opened, added.name, manifest_line(&added, NULL, "bad", &how), NULL, &why)) abort();
    check_entries(opened, path);
    if (!manifest_compact(opened, &why)) abort();
    manifest_close(opened);

    manifest_entry entry;
    opened = manifest_open(path, header, &why);
    if (!opened || !manifest_adopt(opened, path, (shard){0, 2}, &why) || !manifest_find(opened, added.name, &entry))
        abort();
    manifest_entry_free(&entry);
    manifest_close(opened);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char path[] = "/dev/shm/glmvis-fuzz-XXXXXX";
    const int descriptor = mkstemp(path);
    if (descriptor < 0 || write(descriptor, bytes, size) != (ssize_t)size) abort();
    close(descriptor);
    cJSON *header = manifest_header(&npy_format, &how);
    resume(path, header);
    cJSON_Delete(header);
    unlink(path);
    return 0;
}
