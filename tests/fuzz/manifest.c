// Any bytes as a manifest: it is surveyed, loaded, searched, added to and compacted, as in a run that resumes.
#include "base/allocate.h"
#include "encoder/store/ledger.h"

#include <string.h>
#include <unistd.h>

static const encode_settings settings = {.request.stop.kind = STAGE_OUTPUT};
static const input added = {.path = "in/added.jpg", .name = "added.jpg"};

// Every name in the file must stay inside the output folder, and every entry must survive being amended.
static void file_entry(void *entries, const manifest_entry *entry) {
    char *padded = format_text("/%s/", entry->name);
    if (strstr(padded, "/../") || strstr(padded, "//")) abort();
    free(padded);
    manifest_entry_agrees(entry, &settings, &(failure){0});
    manifest_entry copy;
    char *amended = json_line(manifest_line_amended(entry, &added, NULL));
    if (!manifest_entry_parse(&copy, amended, (line_place){0, (long)strlen(amended)})) abort();
    manifest_entry_free(&copy);
    free(amended);

    ledger_slot slot;
    ledger_get(entries, entry->name, &slot);
    ledger_index(entries, entry->name, entry, &slot, NULL);
}

static ledger *load(const char *path, const cJSON *header) {
    failure why;
    ledger *entries = ledger_open(path, header, NULL, &why);
    if (!entries || !ledger_load(entries, file_entry, entries, &why)) abort();
    return entries;
}

// Each key's line must be found. Returns their count.
static size_t check_entries(ledger *entries) {
    size_t count = 0;
    ledger_slot slot;
    ledger_rewind(entries);
    for (const char *name, *note; ledger_next(entries, &name, &slot, &note); count++) {
        manifest_entry found;
        if (!ledger_read(entries, slot.line, &found) || strcmp(found.name, name) != 0) abort();
        manifest_entry_free(&found);
    }
    return count;
}

static void resume(const char *path, const cJSON *header) {
    failure why;
    if (manifest_survey(path, header, &why) == MANIFEST_UNUSABLE) return;
    ledger *entries = load(path, header);
    ledger_slot slot;
    ledger_get(entries, added.name, &slot);
    ledger_append(entries, manifest_line(&added, NULL, "bad", &settings), &slot);
    ledger_put(entries, added.name, &slot, NULL);
    const size_t count = check_entries(entries);
    if (!ledger_write(entries, &why) || !ledger_compact(entries, &why)) abort();
    ledger_close(entries);

    entries = load(path, header);
    if (check_entries(entries) != count || ledger_has_stale_lines(entries)) abort();
    ledger_close(entries);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    char path[] = "/dev/shm/glmvis-fuzz-XXXXXX";
    const int descriptor = mkstemp(path);
    if (descriptor < 0 || write(descriptor, bytes, size) != (ssize_t)size) abort();
    close(descriptor);
    cJSON *header = manifest_header(&npy_format, &settings);
    resume(path, header);
    cJSON_Delete(header);
    unlink(path);
    return 0;
}
