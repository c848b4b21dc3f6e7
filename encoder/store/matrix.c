// One row for each pooled image, in input order, with a list of the rows' paths and a manifest beside it.
//
// New rows are added to a hidden store. The manifest gives each row's number and checksum, so a later run finds it in
// the store or in the previous matrix, wherever the last one was killed. At the end the store becomes the matrix if
// it holds just the right rows, as after a first run; otherwise the rows are gathered from both.
#include "encoder/store/store.h"

#include "base/allocate.h"
#include "encoder/store/ledger.h"

#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

typedef enum { IN_STORE, IN_PREVIOUS, NOWHERE } row_file;

// A failed input has no row, and its slot's text is its entry. That is held back until the end, so that a run whose
// inputs are all out of reach leaves their earlier entries in force.
typedef struct {
    line_place entry;
    int64_t row;
    row_file file;
    int grid[3];
} slot;

typedef struct {
    destination base;
    char *manifest_path, *list_path;
    bool overwrite;
    staged_file store;
    int previous; // a descriptor, or -1
    size_t row_bytes;
    pthread_mutex_t lock; // of what follows
    manifest *entries;
    int64_t stored_rows;
    sorted_map *slots; // by position
    sorted_map *names;
    char *row;
} matrix;

static long offset_of(const matrix *self, int64_t row) {
    return self->base.kind->matrix_header_bytes + row * (long)self->row_bytes;
}

// Reads into self->row.
static bool read_row(matrix *self, row_file file, int64_t row) {
    const int descriptor = file == IN_STORE ? self->store.descriptor : self->previous;
    return row >= 0 && row < LONG_MAX / 2 / (long)self->row_bytes &&
           pread(descriptor, self->row, self->row_bytes, offset_of(self, row)) == (ssize_t)self->row_bytes;
}

static row_file find_row(matrix *self, const manifest_entry *entry) {
    row_file file = IN_STORE;
    while (file != NOWHERE &&
           !(read_row(self, file, entry->row) && XXH3_64bits(self->row, self->row_bytes) == entry->checksum))
        file++;
    return file;
}

static admission reuse(matrix *self, const input *item, manifest_entry *entry, failure *why) {
    if (!entry->done || manifest_entry_compare(entry, item) != SOURCE_SAME) return ADMIT_TO_DO;
    if (!manifest_entry_sampled_alike(entry, self->base.how, why)) return ADMIT_REFUSED;
    slot kept = {.entry = entry->place, .row = entry->row, .file = find_row(self, entry)};
    if (kept.file == NOWHERE) return ADMIT_TO_DO;
    char *path = json_get_name(entry->json, "path");
    bool entered = path && !strcmp(path, item->path);
    free(path);
    if (!entered) { // the same file, reached by another path
        cJSON *line = cJSON_Duplicate(entry->json, true);
        cJSON_DeleteItemFromObject(line, "path"), cJSON_DeleteItemFromObject(line, "path_hex");
        json_add_name(line, "path", item->path);
        if (!manifest_append(self->entries, item->name, line, &kept.entry, why)) return ADMIT_REFUSED;
    }
    for (int i = 0; i < 3; i++) {
        const cJSON *side = cJSON_GetArrayItem(cJSON_GetObjectItem(entry->json, "grid_thw"), i);
        kept.grid[i] = side ? side->valueint : 0;
    }
    map_put(self->slots, key_of(item->position).text, &kept, NULL);
    return ADMIT_FINISHED;
}

static admission admit(destination *base, input *item, failure *why) {
    matrix *self = (matrix *)base;
    if (!item->name) return ADMIT_TO_DO;
    pthread_mutex_lock(&self->lock);
    // Rows need no names, so train/0.jpg and test/0.jpg may both have one: the second is entered under its path.
    if (map_get(self->names, item->name, NULL))
        free(item->name), item->name = contained_name(item->path);
    else
        map_put(self->names, item->name, NULL, NULL);
    manifest_entry entry = {0};
    const bool known = !self->overwrite && manifest_find(self->entries, item->name, &entry);
    const admission verdict = known ? reuse(self, item, &entry, why) : ADMIT_TO_DO;
    manifest_entry_free(&entry);
    pthread_mutex_unlock(&self->lock);
    return verdict;
}

static bool begin(destination *base, result *item, failure *why) {
    const matrix *self = (matrix *)base;
    item->out = (output){base->kind, base->how, &item->what, self->store.descriptor, self->store.path, 0, 0};
    return lseek(self->store.descriptor, offset_of(self, self->stored_rows), SEEK_SET) >= 0 ||
           fail_to_write(why, self->store.path);
}

static bool end(destination *base, result *item, const char *error, failure *why) {
    matrix *self = (matrix *)base;
    if (!item->source.name) return true;
    cJSON *line = manifest_line(&item->source, &item->what, error, base->how);
    pthread_mutex_lock(&self->lock);
    slot added = {.row = self->stored_rows, .file = error ? NOWHERE : IN_STORE};
    char *failure_line = error ? json_line(line) : NULL;
    if (!error) {
        memcpy(added.grid, item->what.grid, sizeof added.grid);
        read_row(self, IN_STORE, self->stored_rows++); // if that fails, so will the checksum in a later run
        char checksum[17];
        snprintf(checksum, sizeof checksum, "%016" PRIx64, XXH3_64bits(self->row, self->row_bytes));
        cJSON_AddNumberToObject(line, "row", (double)added.row);
        cJSON_AddStringToObject(line, "checksum", checksum);
    }
    const bool entered = error || manifest_append(self->entries, item->source.name, line, &added.entry, why);
    if (entered) map_put(self->slots, key_of(item->source.position).text, &added, failure_line);
    pthread_mutex_unlock(&self->lock);
    free(failure_line);
    return entered;
}

// A path that would not read back as one line is written as a JSON string.
static char *list_line(const cJSON *entry) {
    char *path = json_get_name(entry, "path");
    char *line =
        *path == '"' || strpbrk(path, "\r\n") ? json_line(cJSON_CreateString(path)) : format_text("%s\n", path);
    free(path);
    return line;
}

// Writes the list of paths and the manifest as they will stand, and counts the rows.
static bool write_side_files(matrix *self, const staged_file *list, const staged_file *final, description *whole,
                             failure *why) {
    bool written = staged_file_put(final, json_line(manifest_header(self->base.kind, self->base.how)), why);
    map_seek(self->slots, "");
    slot next;
    for (const char *failure_line; written && (failure_line = map_next(self->slots, &next));) {
        if (*failure_line) {
            written = staged_file_put(final, copy_text(failure_line), why);
            continue;
        }
        manifest_entry entry;
        if (!manifest_read(self->entries, next.entry, &entry))
            return fail(why, "%s could not be read back; run again", self->manifest_path);
        cJSON_ReplaceItemInObject(entry.json, "row", cJSON_CreateNumber((double)whole->rows++));
        written = staged_file_put(list, list_line(entry.json), why);
        if (written) written = staged_file_put(final, json_line(entry.json), why), entry.json = NULL;
        manifest_entry_free(&entry);
    }
    return written;
}

static bool next_with_row(const matrix *self, slot *next) {
    while (map_next(self->slots, next))
        if (next->file != NOWHERE) return true;
    return false;
}

static bool rows_lie_in_order(const matrix *self, row_file file) {
    int64_t row = 0;
    map_seek(self->slots, "");
    for (slot next; next_with_row(self, &next);)
        if (next.file != file || next.row != row++) return false;
    return true;
}

// Writes the header and what follows the rows, and the rows themselves if `gather`.
static bool write_matrix(matrix *self, const staged_file *file, const description *whole, bool gather, failure *why) {
    output out = {self->base.kind, self->base.how, whole, file->descriptor, file->path, 0, 0};
    if (lseek(file->descriptor, 0, SEEK_SET) < 0) return fail_to_write(why, file->path);
    if (!output_begin(&out, why)) return false;
    map_seek(self->slots, "");
    for (slot next; gather && next_with_row(self, &next);) {
        if (!read_row(self, next.file, next.row)) return fail(why, "%s changed during the run; run again", file->path);
        if (!output_bytes(&out, self->row, self->row_bytes, why)) return false;
    }
    const long end = offset_of(self, (int64_t)whole->rows);
    if (ftruncate(file->descriptor, end) || lseek(file->descriptor, end, SEEK_SET) < 0)
        return fail_to_write(why, file->path);
    map_seek(self->slots, "");
    for (slot next; out.kind->has_grids && next_with_row(self, &next);)
        if (!output_grid(&out, next.grid, why)) return false;
    return true;
}

static bool place_matrix(matrix *self, const description *whole, failure *why) {
    // A link is written through, and may lead to another disk than the store's.
    struct stat status;
    const bool is_link = lstat(self->store.path, &status) == 0 && S_ISLNK(status.st_mode);
    if (!is_link && rows_lie_in_order(self, IN_STORE))
        return write_matrix(self, &self->store, whole, false, why) &&
               (rename(self->store.hidden, self->store.path) == 0 || fail_to_write(why, self->store.path));
    const long grid_bytes = self->base.kind->has_grids ? (long)(whole->rows * sizeof(int64_t[3])) : 0;
    if (whole->rows > 0 && self->stored_rows == 0 && rows_lie_in_order(self, IN_PREVIOUS) &&
        lseek(self->previous, 0, SEEK_END) == offset_of(self, (int64_t)whole->rows) + grid_bytes)
        return true;
    staged_file gathered;
    if (!staged_file_open(&gathered, self->store.path, why)) return false;
    return write_matrix(self, &gathered, whole, true, why) ? staged_file_commit(&gathered, why)
                                                           : (staged_file_discard(&gathered), false);
}

static bool close_matrix(destination *base, bool complete, failure *why) {
    matrix *self = (matrix *)base;
    if (!complete) {
        if (self->stored_rows == 0) unlink(self->store.hidden);
        return true;
    }
    staged_file list, final;
    if (!staged_file_open(&list, self->list_path, why)) return false;
    if (!staged_file_open(&final, self->manifest_path, why)) return staged_file_discard(&list), false;
    description whole = {.columns = stage_columns(base->how->stop)};
    const bool placed = write_side_files(self, &list, &final, &whole, why) && place_matrix(self, &whole, why);
    if (!placed) return staged_file_discard(&list), staged_file_discard(&final), false;
    if (!staged_file_commit(&list, why)) return staged_file_discard(&final), false;
    if (!staged_file_commit(&final, why)) return false;
    unlink(self->store.hidden);
    return true;
}

// If the entry is for a file below one of the `unread` folders, or a member of such an archive, cuts its source down to
// that one and returns its error.
static const char *find_unread(sorted_map *unread, manifest_entry *entry) {
    const char *error = tar_has_extension(entry->source) ? map_get(unread, entry->source, NULL) : NULL;
    for (char *slash; !error && (slash = strrchr(entry->source, '/'));)
        *slash = '\0', error = map_get(unread, entry->source, NULL);
    return error;
}

// A folder or archive that cannot be listed may only be out of reach, and its rows may be days of work.
static bool loses_no_folder(const matrix *self, const input_list *listed, failure *why) {
    sorted_map *unread = NULL; // their errors, by absolute path
    input_list_rewind(listed);
    for (input item; input_list_next(listed, &item); input_free(&item)) {
        if (!item.error || item.name) continue;
        if (!unread) unread = map_open(0, MAP_MEMORY_BYTES);
        char *source = input_source(&item);
        map_put(unread, source, NULL, item.error);
        free(source);
    }
    if (!unread) return true;

    manifest_reader reader;
    bool safe = manifest_reader_open(&reader, fopen(self->manifest_path, "re"), self->manifest_path, why);
    for (manifest_entry entry; safe && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry)) {
        const char *error = entry.done ? find_unread(unread, &entry) : NULL;
        if (error)
            safe = fail(why, "%s: %s, and %s would lose its rows; bring it back, or leave it out of the inputs",
                        entry.source, error, self->store.path);
    }
    manifest_reader_close(&reader);
    map_close(unread);
    return safe;
}

static bool open_files(matrix *self, const inputs *sources, failure *why) {
    if (inputs_include(sources, self->list_path)) return fail(why, OUTPUT_IS_INPUT, self->list_path);
    if (access(self->list_path, F_OK) == 0 && access(self->manifest_path, F_OK) != 0)
        return fail(why, "%s is in the way, and has no manifest; move it, or write elsewhere", self->list_path);
    cJSON *header = manifest_header(self->base.kind, self->base.how);
    if (manifest_vet(self->manifest_path, header, self->overwrite, NULL, why))
        self->entries = manifest_open(self->manifest_path, header, why);
    cJSON_Delete(header);
    if (!self->entries || !(self->overwrite || loses_no_folder(self, &sources->listed, why))) return false;

    const int store = self->store.descriptor = open_locked(self->store.hidden, false, self->store.path, why);
    if (store < 0) return false;
    if (self->overwrite && ftruncate(store, 0)) return fail_to_write(why, self->store.path);
    const long size = lseek(store, 0, SEEK_END);
    self->stored_rows = size < offset_of(self, 0) ? 0 : (size - offset_of(self, 0)) / (long)self->row_bytes;
    self->previous = open(self->store.path, O_RDONLY | O_CLOEXEC);
    return true;
}

bool is_matrix(const char *path) {
    char *beside = format_text("%s" MATRIX_MANIFEST, path);
    const bool found = access(path, F_OK) == 0 && access(beside, F_OK) == 0;
    free(beside);
    return found;
}

destination *matrix_open(const destination_options *options, failure *why) {
    static matrix self = {.lock = PTHREAD_MUTEX_INITIALIZER};
    const char *path = options->path, *name = basename(path);
    self.base = (destination){.kind = options->kind,
                              .how = options->how,
                              .path = self.store.hidden,
                              .in_order = true,
                              .resumable = true,
                              .admit = admit,
                              .begin = begin,
                              .end = end,
                              .close = close_matrix};
    self.manifest_path = format_text("%s" MATRIX_MANIFEST, path);
    self.list_path = format_text("%s" MATRIX_LIST, path);
    self.overwrite = options->overwrite;
    self.row_bytes = stored_row_bytes(options->how, stage_columns(options->how->stop));
    self.row = allocate(self.row_bytes);
    self.slots = map_open(sizeof(slot), MAP_MEMORY_BYTES);
    self.names = map_open(0, MAP_MEMORY_BYTES);
    snprintf(self.store.path, PATH_MAX, "%s", path);
    snprintf(self.store.hidden, PATH_MAX, "%.*s.%s.rows", (int)(name - path), path, name);
    return open_files(&self, options->sources, why) ? &self.base : NULL;
}
