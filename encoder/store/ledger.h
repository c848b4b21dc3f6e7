// The ledger: the one module that says what is finished, and what may go. It keeps a manifest and an index of it.
// A folder files its entries by output name, and a matrix by source.
//
// The invariants:
//
// 1. A run only adds. A result goes only when its own source has a new one on the disk, or under --overwrite or
//    --prune. A failure is noted beside the result that an input had, and never in its place.
// 2. Values reach the disk before the line that describes them, and that line before they show under their name. So a
//    kill or a power cut costs only the results that were waiting for the disk. A backlog at the end of a run is
//    entered without that wait, if it takes the place of nothing.
// 3. A result is trusted unread only while it is sealed: it was flushed, and its file has the size and the change time
//    (ctime) that it had when it was put in place. Anything else is first read against its checksum, and encoded again
//    if it differs.
// 4. A result belongs to its source, which is known by its absolute path. It passes to another path only if that is
//    the same file, or if the old one is gone and the bytes are the same.
// 5. All of a store's results were made with the settings in its header. Results with other settings gather under a
//    hidden manifest, which takes the old one's place only once it has a result.
// 6. --prune acts only at the end of a run that listed and found every input.
// 7. Lines are only appended, and the last for a key counts. A manifest is shortened only by a rename.
// 8. A result that an earlier release may have read otherwise from its source is encoded again if the run names that
//    source. If it does not, or that fails, the result is named.
//
// One thread at a time; a store keeps its ledger under its own lock.
#pragma once
#include "base/staged_file.h"
#include "encoder/store/manifest.h"
#include "encoder/store/store.h"

typedef struct ledger ledger;

typedef struct {
    uint64_t summary;  // see summary_of_entry
    uint64_t claimant; // a hash of the source of the input that has the name in this run
    bool busy;         // that input has been admitted and not yet entered
} folder_slot;

typedef struct {
    int64_t row, rows;
    uint64_t checksum;
    uint64_t trace; // by which its source is found if it has moved
    int grid[3], occurrence;
    uint8_t file;
    bool recovered; // from the list of paths, since its line was lost
    bool doubtful;  // release 0.1.0 may have given it the row of its namesake
} matrix_slot;

// What the index holds for a key. A key that is new has all zeros.
typedef struct {
    line_place line;   // of length 0 if there is none
    uint64_t position; // of the input that has the key in this run, or 0
    bool has_result;
    bool is_unchecked; // as its entry
    bool dropped;      // the line is void, and is left out when the manifest is rewritten
    union {
        folder_slot folder;
        matrix_slot matrix;
    };
} ledger_slot;

// Opens the manifest or starts one, and keeps other processes out. One with another header is emptied, so survey it.
// A new file gets the permissions of `model`, unless that is NULL.
ledger *ledger_open(const char *path, const cJSON *header, const struct stat *model, failure *why);
void ledger_close(ledger *self);

// Shows each entry in turn to `visit`, which files it with ledger_index. Call it first.
bool ledger_load(ledger *self, void (*visit)(void *context, const manifest_entry *entry), void *context, failure *why);
void ledger_index(ledger *self, const char *key, const manifest_entry *entry, ledger_slot *slot, const char *note);

// Returns the slot's note, a text of the store's own that lasts until the next call, or NULL if the key is new.
const char *ledger_get(ledger *self, const char *key, ledger_slot *slot);
void ledger_put(ledger *self, const char *key, const ledger_slot *slot, const char *note);
// Voids the key's line.
void ledger_drop(ledger *self, const char *key, ledger_slot *slot);
// Walks over the keys that have a line. Both texts last until the next step.
void ledger_rewind(ledger *self);
bool ledger_next(ledger *self, const char **key, ledger_slot *slot, const char **note);
// After a success, call manifest_entry_free.
bool ledger_read(const ledger *self, line_place place, manifest_entry *entry);

// Appends a line, which it deletes, and points the slot to it. The caller puts the slot. See ledger_write.
void ledger_append(ledger *self, cJSON *line, ledger_slot *slot);
// Enters a failure, as invariant 1 says.
void ledger_append_failure(ledger *self, result *item, ledger_slot *slot);
// Writes the lines appended so far. After a failure the manifest is as it was, and the ledger only fit to be closed.
bool ledger_write(ledger *self, failure *why);
// Waits for the disk. This one call may overlap others.
bool ledger_flush(const ledger *self, failure *why);
// Sets the seal of a line that has been written and ends with one.
bool ledger_seal(ledger *self, line_place place, uint64_t seal, failure *why);
// A file's seal as it is now; never 0.
uint64_t seal_of(const struct stat *status, uint64_t seed);

// How an input stands to an entry with a result. This is invariant 4.
typedef enum {
    SOURCE_SAME,
    SOURCE_CHANGED,
    SOURCE_OUT_OF_REACH, // it cannot be read now
    SOURCE_OTHER,
} source_state;

source_state source_compare(const manifest_entry *entry, input *item);
// For an entry whose source is the same. This is invariant 8.
bool entry_is_stale(const manifest_entry *entry, input *item, const encode_settings *settings);
// Whether the entry of a finished input says all that is to be said of it now. Otherwise append an amended one.
bool entry_is_current(const manifest_entry *entry, const input *item);

// A shortcut past reading an image's entry again: the two are equal only if its file is sealed, its source is the same
// and its entry is current. Both may be 0, which equals nothing.
uint64_t summary_of_entry(const manifest_entry *entry);
uint64_t summary_of_input(input *item, uint64_t seal);

// How a store takes part in ledger_admit_archive. The input is what reading the member would give, less its bytes.
typedef struct {
    bool (*is_finished)(store *self, const char *key, const manifest_entry *entry, input *member);
    void (*claim)(store *self, const char *key, const manifest_entry *entry, input *member);
} archive_rules;

// As a store's `admit_archive`, with its lock held.
size_t ledger_admit_archive(ledger *self, input *archive, store *target, const archive_rules *rules);

// For each page that is admitted: drops the line, if it has no result, of a document that could not be opened before.
void ledger_forget_failed_document(ledger *self, const char *page_key);

// Invariant 8, for the results that are kept at the end of a run.
void ledger_name_stale_results(ledger *self, const encode_settings *settings, bool prunes);

// Invariant 6. Notes in the report if it stands in the way.
bool ledger_may_prune(const store_options *options, bool complete, store_report *report);

// Whether the manifest has lines that no longer count, or that are to be written in another form.
bool ledger_has_stale_lines(const ledger *self);
void ledger_mark_stale(ledger *self);
// Whether it has any entry at all.
bool ledger_has_entries(const ledger *self);
// Rewrites it with the lines in force, if it has others. Call it last.
bool ledger_compact(ledger *self, failure *why);
// Gives the manifest another name, in place of what had it.
bool ledger_rename(ledger *self, const char *path, failure *why);
