// Finds out what a matrix holds: which source each row is of, where it lies, and whether it is still whole.
#include "encoder/store/matrix.h"

#include "base/allocate.h"
#include "base/paths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

// Keys

// Links to folders and `..` are resolved, as things stand now. Sources come folder by folder, so one is remembered.
static const char *real_folder(matrix *self, const char *source, size_t length) {
    if (!self->last_folder || strlen(self->last_folder) != length || memcmp(self->last_folder, source, length) != 0) {
        free(self->last_folder);
        free(self->last_real_folder);
        self->last_folder = allocated(strndup(source, length));
        self->last_real_folder = realpath(self->last_folder, NULL);
    }
    return self->last_real_folder ? self->last_real_folder : self->last_folder;
}

char *matrix_identity(matrix *self, const char *source, const char *member, uint64_t stream_checksum) {
    if (stream_checksum) return copy_text(key_of(stream_checksum).text);
    const char *name = basename(source);
    const char *folder = real_folder(self, source, name > source ? name - source - 1 : 0);
    return member ? JOIN_TEXTS(folder, "/", name, "/", member) : JOIN_TEXTS(folder, "/", name);
}

// No identity has two slashes in a row.
char *matrix_key(const char *identity, int occurrence) {
    return occurrence ? format_text("%s//%d", identity, occurrence) : copy_text(identity);
}

int matrix_next_repeat(matrix *self, const char *identity, bool loading) {
    int counts[2] = {0};
    map_get(self->repeats, identity, counts);
    counts[loading]++;
    map_put(self->repeats, identity, counts, NULL);
    return counts[loading];
}

uint64_t matrix_trace(const char *name, stamp seen) {
    return XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(&seen, sizeof seen));
}

// The same bits from the same image prove the same weights and settings.
void matrix_vouch(matrix *self, const ledger_slot *slot, uint64_t checksum) {
    self->is_vouched |= slot->has_result && slot->matrix.recovered && slot->matrix.checksum == checksum;
}

// The seal, which is in the manifest's header and covers the matrix's file and the rest of the manifest

typedef struct {
    line_place header; // of length 0 if it has no seal
    uint64_t stated, actual;
} seal_reading;

static seal_reading read_seal(const char *manifest_path, const char *matrix_path) {
    seal_reading found = {0};
    manifest_reader reader;
    struct stat status;
    const bool opened = manifest_reader_open(&reader, manifest_path, &(failure){0}) && reader.header;
    if (opened && manifest_read_seal(&found.stated, reader.line)) found.header.length = reader.end;
    if (found.header.length && stat(matrix_path, &status) == 0) {
        char block[1 << 16];
        uint64_t body = 0;
        for (size_t count; (count = fread(block, 1, sizeof block, reader.stream));)
            body = XXH3_64bits_withSeed(block, count, body);
        found.actual = seal_of(&status, body);
    }
    manifest_reader_close(&reader);
    return found;
}

bool matrix_seal(const matrix *self, bool trusted, failure *why) {
    const char *path = self->names.manifest;
    const seal_reading found = read_seal(path, self->base.options.path);
    const uint64_t seal = trusted ? found.actual : 0;
    if (!found.header.length || found.stated == seal) return true;
    const int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0) return fail_to_write(why, path);
    const bool sealed = manifest_seal(descriptor, found.header, seal, path, why);
    close(descriptor);
    return sealed;
}

// The entries

typedef struct {
    matrix *target;
    bool has_seal; // release 0.1.0 wrote none
    // Unless the seal holds: the key of each run of rows that a line describes, by its place. The record is its length.
    sorted_map *described;
    int64_t ends[ROW_FILES];
} loading;

static char *place_key(row_file file, int64_t row) { return format_text("%d%s", file, key_of(row).text); }

static bool is_whole_in(const matrix *self, ledger_slot *slot, row_file file) {
    slot->matrix.file = file;
    uint64_t checksum;
    return self->files[file] >= 0 && matrix_read_rows(&checksum, self, slot, NULL, &(failure){0}) &&
           checksum == slot->matrix.checksum;
}

static ledger_slot slot_of(const loading *state, const manifest_entry *entry) {
    const matrix *self = state->target;
    ledger_slot slot = {.matrix = {.row = entry->row,
                                   .rows = entry->rows,
                                   .checksum = entry->checksum,
                                   .trace = matrix_trace(entry->name, entry->seen),
                                   .grid = {MAX(entry->grid[0], 0), MAX(entry->grid[1], 0), MAX(entry->grid[2], 0)},
                                   .occurrence = entry->occurrence,
                                   .recovered = entry->seen.size < 0}};
    const int64_t most = LONG_MAX / 4 / (long)self->row_bytes;
    if (entry->row < 0 || entry->row > most || entry->rows < 1 || entry->rows > most) {
        slot.matrix.rows = 0;
        return slot;
    }
    const bool is_trusted = !state->described && !entry->is_unflushed;
    // Rows that lie in both files count as published, or the published ones would seem to have lost their line.
    slot.has_result = is_trusted || is_whole_in(self, &slot, IN_MATRIX) || is_whole_in(self, &slot, IN_PENDING);
    return slot;
}

static bool same_rows(const matrix_slot *a, const matrix_slot *b) { return a->file == b->file && a->row == b->row; }

// Whether the entry takes the place of the one that has its key. If not, its source has come twice.
static bool supersedes(const loading *state, const manifest_entry *entry, const ledger_slot *slot,
                       const ledger_slot *old) {
    if (slot->has_result && old->has_result && same_rows(&slot->matrix, &old->matrix)) return true;
    if (cJSON_HasObjectItem(entry->json, "replaces")) return true;
    if (state->has_seal || entry->source_checksum) return !old->has_result;
    if (!entry->member && !(slot->has_result && old->has_result)) return true;
    // Release 0.1.0 did not number repeats. They come from one run, and so have one time and lie in one file.
    manifest_entry earlier = {0};
    ledger_read(state->target->entries, old->line, &earlier);
    const bool same_time = earlier.seen.modified_ns == entry->seen.modified_ns;
    manifest_entry_free(&earlier);
    return !same_time || (slot->has_result && old->has_result && slot->matrix.file != old->matrix.file);
}

// Gives a repeat the next free occurrence, and returns its key.
static char *number_repeat(const loading *state, const manifest_entry *entry, const char *identity, ledger_slot *slot) {
    matrix *self = state->target;
    ledger_mark_stale(self->entries);
    for (;;) {
        slot->matrix.occurrence = matrix_next_repeat(self, identity, true);
        char *key = matrix_key(identity, slot->matrix.occurrence - 1);
        ledger_slot other;
        char *path = copy_text(ledger_get(self->entries, key, &other));
        if (entry->member && !entry->source_checksum && other.matrix.checksum == slot->matrix.checksum && path) {
            slot->matrix.doubtful = other.matrix.doubtful = true;
            ledger_put(self->entries, key, &other, path);
        }
        free(path);
        free(key);
        key = matrix_key(identity, slot->matrix.occurrence);
        if (!ledger_get(self->entries, key, &other)) return key;
        free(key);
    }
}

// Rows that a later line gives to another key have moved with their source.
static void note_place(loading *state, const char *key, const ledger_slot *slot) {
    const matrix_slot *rows = &slot->matrix;
    if (slot->has_result) state->ends[rows->file] = MAX(state->ends[rows->file], rows->row + rows->rows);
    if (!state->described || !rows->rows) return;
    ledger *entries = state->target->entries;
    char *place = place_key(slot->has_result ? rows->file : IN_MATRIX, rows->row);
    const char *holder = map_get(state->described, place, &(int64_t){0});
    ledger_slot old = {0};
    if (holder && slot->has_result && strcmp(holder, key) != 0) ledger_get(entries, holder, &old);
    if (old.has_result && same_rows(&old.matrix, rows)) ledger_drop(entries, holder, &old);
    if (!holder || slot->has_result) map_put(state->described, place, &rows->rows, key);
    free(place);
}

static void file_entry(void *context, const manifest_entry *entry) {
    loading *state = context;
    matrix *self = state->target;
    char *identity = matrix_identity(self, entry->source, entry->member, entry->is_stream ? entry->source_checksum : 0);
    char *key = matrix_key(identity, entry->occurrence);
    ledger_slot slot = slot_of(state, entry), old;
    ledger_get(self->entries, key, &old);
    if (old.line.length && !supersedes(state, entry, &slot, &old)) {
        free(key);
        key = number_repeat(state, entry, identity, &slot);
        old = (ledger_slot){0};
    }
    if (old.line.length || slot.has_result != entry->has_result || entry->is_unflushed)
        ledger_mark_stale(self->entries);
    if (slot.has_result && !slot.matrix.recovered) matrix_vouch(self, &old, slot.matrix.checksum);
    note_place(state, key, &slot);
    // Rows that did not survive take nothing from earlier ones that did.
    if (slot.has_result || !old.has_result) ledger_index(self->entries, key, entry, &slot, entry->path);
    self->had_results |= slot.has_result;
    free(key);
    free(identity);
}

// Rows whose lines were lost

static bool is_zero_row(const matrix *self, int64_t row) {
    char *values = allocate(self->row_bytes);
    const bool is = !read_all(self->files[IN_MATRIX], values, self->row_bytes, matrix_offset(self, row)) ||
                    is_all_zeros(values, self->row_bytes);
    free(values);
    return is;
}

// A listed path is a member's if a file stands where it needs a folder.
static input input_of_listed_path(const char *path) {
    input item = {.path = copy_text(path), .name = contained_name(path), .seen = {-1, 0}};
    for (const char *slash = path; !item.archive && (slash = strchr(slash + 1, '/'));) {
        struct stat status;
        char *start = allocated(strndup(path, slash - path));
        if (stat(start, &status) == 0 && S_ISREG(status.st_mode))
            item.archive = start;
        else
            free(start);
    }
    return item;
}

static cJSON *recovered_line(const matrix *self, const input *item, const ledger_slot *slot) {
    const matrix_slot *rows = &slot->matrix;
    description what = self->published;
    what.path = item->path;
    what.rows = rows->rows;
    memcpy(what.grid, rows->grid, sizeof what.grid);
    cJSON *line = manifest_line(item, &what, NULL, self->base.options.settings);
    cJSON_DeleteItemFromObjectCaseSensitive(line, "width");
    cJSON_DeleteItemFromObjectCaseSensitive(line, "height");
    if (!rows->grid[0]) cJSON_DeleteItemFromObjectCaseSensitive(line, "grid_thw");
    json_add_count(line, "row", rows->row);
    manifest_set_checksum(line, "checksum", rows->checksum);
    return line;
}

// Enters the rows under their listed path with no stamp, so that they are kept until their input is named again.
static void recover(loading *state, const char *path, const index_row *place) {
    matrix *self = state->target;
    for (int64_t row = place->first_row; row < place->first_row + place->rows; row++)
        if (is_zero_row(self, row)) return;
    input item = input_of_listed_path(path);
    char *source = input_source(&item), *identity = matrix_identity(self, source, input_member_name(&item), 0);
    char *key = matrix_key(identity, 0);
    ledger_slot slot;
    for (ledger_get(self->entries, key, &slot); slot.has_result; ledger_get(self->entries, key, &slot)) {
        free(key);
        item.occurrence = matrix_next_repeat(self, identity, true);
        key = matrix_key(identity, item.occurrence);
    }
    slot.matrix = (matrix_slot){.row = place->first_row,
                                .rows = place->rows,
                                .grid = {(int)place->grid[0], (int)place->grid[1], (int)place->grid[2]},
                                .occurrence = item.occurrence,
                                .file = IN_MATRIX,
                                .recovered = true};
    slot.has_result = *item.name && matrix_read_rows(&slot.matrix.checksum, self, &slot, NULL, &(failure){0});
    if (slot.has_result) {
        ledger_append(self->entries, recovered_line(self, &item, &slot), &slot);
        ledger_put(self->entries, key, &slot, path);
        ledger_mark_stale(self->entries);
        note_place(state, key, &slot);
    }
    free(key);
    free(identity);
    free(source);
    input_free(&item);
}

// Where the list's line of this number has its rows.
static bool find_place(index_row *place, const matrix *self, int index_file, int64_t number) {
    const int64_t rows = (int64_t)self->published.rows;
    *place = (index_row){.first_row = number, .rows = 1};
    if (!self->base.options.settings->request.form.pool) {
        if (!read_all(index_file, place, sizeof *place, NPY_HEADER_BYTES + number * (long)sizeof *place)) return false;
    } else if (self->base.options.kind->has_grids && self->is_well_formed) {
        read_all(self->files[IN_MATRIX], place->grid, sizeof place->grid,
                 matrix_offset(self, rows) + number * (long)sizeof place->grid);
    }
    return place->first_row >= 0 && place->first_row < rows && place->rows > 0 &&
           place->rows <= rows - place->first_row;
}

static void recover_from_list(loading *state) {
    const matrix *self = state->target;
    FILE *list = fopen(self->names.list, "re");
    if (!list) return;
    const int index_file = open(self->names.index, O_RDONLY | O_CLOEXEC);
    char *line = NULL;
    size_t room = 0;
    index_row place;
    for (int64_t number = 0;; number++) {
        // Past a damaged line the others' numbers are not known.
        const long length = getline(&line, &room, list);
        char *path =
            length > 0 && find_place(&place, self, index_file, number) ? path_of_list_line(line, length) : NULL;
        if (!path) break;
        char *key = place_key(IN_MATRIX, place.first_row);
        if (*path && !map_get(state->described, key, &(int64_t){0})) recover(state, path, &place);
        free(key);
        free(path);
    }
    free(line);
    if (index_file >= 0) close(index_file);
    fclose(list);
}

// The published rows that no line describes, zeros aside; or with `any`, 1 at the first of them.
static int64_t count_undescribed(const loading *state, bool any) {
    const matrix *self = state->target;
    const int64_t published = (int64_t)self->published.rows;
    int64_t count = 0, row = 0;
    map_seek(state->described, "");
    while (row < published && !(any && count)) {
        int64_t rows = 0;
        const char *key = map_next(state->described, &rows) ? map_key(state->described) : NULL;
        const int64_t next = key && *key == '0' + IN_MATRIX ? strtoll(key + 1, NULL, 16) : published;
        for (; row < MIN(next, published) && !(any && count); row++) count += !is_zero_row(self, row);
        row = MAX(row, next + rows);
    }
    return count;
}

// The files

static bool has_its_header(const matrix *self, const char *found) {
    size_t size;
    char *expected = self->base.options.kind->header(&size, &self->published, self->base.options.settings);
    const bool has = size == (size_t)self->base.options.kind->matrix_header_bytes && !memcmp(found, expected, size);
    free(expected);
    return has;
}

static void measure_matrix(matrix *self, long size) {
    const format *kind = self->base.options.kind;
    description *whole = &self->published;
    const size_t room = MAX(size - kind->matrix_header_bytes, 0) / self->row_bytes;
    whole->rows = room;
    char *header = allocate(kind->matrix_header_bytes + 1);
    bool agrees = read_all(self->files[IN_MATRIX], header, kind->matrix_header_bytes, 0);
    if (kind->header) kind->read_matrix_size(whole, header);
    agrees = agrees && whole->rows <= room && whole->images <= whole->rows &&
             (!kind->header || has_its_header(self, header));
    free(header);
    self->is_well_formed = agrees && (kind->grows_in_place || size == matrix_offset(self, (int64_t)whole->rows) +
                                                                          (long)(whole->images * sizeof(int64_t[3])));
    if (!self->is_well_formed) whole->rows = room;
}

static bool open_files(matrix *self, bool keeps_rows, failure *why) {
    const store_options *options = &self->base.options;
    const char *pending = matrix_file_name(self, IN_PENDING);
    self->published = (description){.columns = stage_columns(options->settings->request.stop),
                                    .arithmetic = options->settings->arithmetic};
    self->files[IN_PENDING] = open(pending, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    if (self->files[IN_PENDING] < 0 && !is_gone(pending)) return fail_to_write(why, pending);
    // A link that leads nowhere may be waiting for a disk with all the rows.
    struct stat status;
    if (keeps_rows && lstat(options->path, &status) == 0 && is_gone(options->path))
        return fail(why, "%s is a link to a file that is not there; bring that back, or remove the link",
                    options->path);
    if (!keeps_rows || is_gone(options->path)) return true;
    int *descriptor = &self->files[IN_MATRIX];
    *descriptor = open(options->path, O_RDWR | O_CLOEXEC);
    const bool is_writable = *descriptor >= 0;
    if (!is_writable) *descriptor = open(options->path, O_RDONLY | O_CLOEXEC);
    if (*descriptor < 0 || fstat(*descriptor, &status)) return fail(why, "%s: %m", options->path);
    // Another name for the file may be someone's snapshot.
    self->is_growable = options->kind->grows_in_place && is_writable && status.st_nlink == 1 && !self->is_replacing;
    measure_matrix(self, status.st_size);
    return true;
}

bool matrix_load(matrix *self, bool keeps_rows, failure *why) {
    if (!open_files(self, keeps_rows, why)) return false;
    const seal_reading seal =
        read_seal(self->is_replacing ? self->names.new_manifest : self->names.manifest, self->base.options.path);
    const bool is_sealed = seal.stated && seal.stated == seal.actual && !self->is_replacing;
    loading state = {.target = self, .has_seal = seal.header.length};
    if (!is_sealed) state.described = map_open(sizeof(int64_t), MAP_MEMORY_BYTES);
    if (!state.has_seal) ledger_mark_stale(self->entries);
    const bool loaded = ledger_load(self->entries, file_entry, &state, why);
    if (loaded && !is_sealed && count_undescribed(&state, true)) {
        recover_from_list(&state);
        if (self->is_well_formed) self->unidentified_rows = count_undescribed(&state, false);
    }
    map_close(state.described);

    // What --overwrite redoes will never lie where it belongs.
    const bool grows =
        self->is_growable && self->is_well_formed && !state.ends[IN_PENDING] && !self->base.options.overwrite;
    self->appends_to = grows ? IN_MATRIX : IN_PENDING;
    self->begun_rows = grows ? MAX(state.ends[IN_MATRIX], (int64_t)self->published.rows) : state.ends[IN_PENDING];
    self->ended_rows = self->begun_rows;
    return loaded;
}
