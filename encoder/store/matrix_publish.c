// Ends a run on a matrix: puts its rows in their order, and brings the files beside it into line.
//
// New files cannot all be renamed at once. So they are staged and flushed, and then a marker is written. From then on
// the renames are bound to happen, in this run or at the start of the next.
#include "encoder/store/matrix.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/messages.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

typedef struct {
    matrix *target;
    sorted_map *order; // the slots that stay, with their paths
    description whole;
    int64_t new_rows;             // that were not published before
    size_t unvouched;             // recovered results whose settings are not known
    bool any_failed, any_encoded; // the second by this run or an earlier one
    bool lies_in[ROW_FILES];      // every row lies in that file where it belongs
} publication;

// The order

static char *order_key(const ledger_slot *slot) {
    if (slot->position) return format_text("1%s", key_of(slot->position).text);
    if (slot->has_result) return format_text("0%d%s", slot->matrix.file, key_of(slot->matrix.row).text);
    return format_text("2%s", key_of(slot->line.offset).text);
}

static void put_in_order(publication *self, bool prune, store_report *report) {
    const matrix *target = self->target;
    ledger_slot slot;
    ledger_rewind(target->entries);
    for (const char *key, *path; ledger_next(target->entries, &key, &slot, &path);) {
        const bool is_unvouched = slot.has_result && slot.matrix.recovered && !target->is_vouched;
        if ((prune && !slot.position) || (is_unvouched && target->base.options.overwrite)) {
            report->pruned += slot.has_result;
            ledger_mark_stale(target->entries);
            continue;
        }
        report->kept += slot.has_result && !slot.position;
        report->lost += !slot.has_result && !slot.position && slot.matrix.rows;
        self->unvouched += is_unvouched;
        self->any_encoded |= slot.has_result && !slot.matrix.recovered;
        self->any_failed |= !slot.has_result && slot.position;
        char *place = order_key(&slot);
        map_put(self->order, place, &slot, path);
        free(place);
    }
}

// Returns the path of the next slot that has rows.
static const char *next_with_rows(const publication *self, ledger_slot *slot) {
    const char *path;
    while ((path = map_next(self->order, slot)) && !slot->has_result) continue;
    return path;
}

static void measure(publication *self) {
    const int64_t published = (int64_t)self->target->published.rows;
    for (row_file file = 0; file < ROW_FILES; file++) self->lies_in[file] = self->target->files[file] >= 0;
    map_seek(self->order, "");
    for (ledger_slot slot; next_with_rows(self, &slot);) {
        const matrix_slot *rows = &slot.matrix;
        for (row_file file = 0; file < ROW_FILES; file++)
            self->lies_in[file] &= rows->file == file && rows->row == (int64_t)self->whole.rows;
        if (rows->file != IN_MATRIX || rows->row >= published) self->new_rows += rows->rows;
        self->whole.rows += rows->rows;
        self->whole.images++;
    }
}

// The tables, which have an entry for each input with rows

typedef enum { TABLE_LIST, TABLE_INDEX, TABLE_GRIDS } table;

typedef struct {
    const publication *source;
    table kind;
    int64_t row;
    char *bytes; // a growing array
} table_reader;

enum { TABLE_BLOCK_BYTES = 1 << 16 };

static table_reader read_table(const publication *self, table kind) {
    map_seek(self->order, "");
    return (table_reader){.source = self, .kind = kind};
}

static void add_bytes(table_reader *self, const void *bytes, size_t size) {
    memcpy(arraddnptr(self->bytes, size), bytes, size);
}

// Puts the table's next block in `bytes`, and returns its size. That is 0 at the end, and then nothing is left to free.
static size_t next_block(table_reader *self) {
    arrfree(self->bytes);
    ledger_slot slot;
    for (const char *path; arrlen(self->bytes) < TABLE_BLOCK_BYTES && (path = next_with_rows(self->source, &slot));) {
        const int *grid = slot.matrix.grid;
        const index_row place = {self->row, slot.matrix.rows, {grid[0], grid[1], grid[2]}};
        self->row += place.rows;
        if (self->kind == TABLE_INDEX) add_bytes(self, &place, sizeof place);
        if (self->kind == TABLE_GRIDS) add_bytes(self, place.grid, sizeof place.grid);
        if (self->kind != TABLE_LIST) continue;
        char *line = list_line_of_path(path);
        add_bytes(self, line, strlen(line));
        free(line);
    }
    return arrlenu(self->bytes);
}

// Writes the table from `start` on, less the part before `from`, which is there already.
static bool write_table(const publication *self, table kind, int descriptor, long start, long from, const char *path,
                        failure *why) {
    table_reader reader = read_table(self, kind);
    bool written = true;
    for (long size, at = start; written && (size = (long)next_block(&reader)); at += size) {
        const long skipped = from > at ? from - at : 0;
        written =
            skipped >= size || write_all(descriptor, reader.bytes + skipped, size - skipped, at + skipped, path, why);
    }
    arrfree(reader.bytes);
    return written;
}

// Whether all that the file has from `start` on is how the table begins.
static bool holds_start_of_table(const publication *self, table kind, int descriptor, long start) {
    const long end = lseek(descriptor, 0, SEEK_END);
    table_reader reader = read_table(self, kind);
    bool holds = end >= start;
    for (long size, at = start; holds && at < end; at += size) {
        size = (long)next_block(&reader);
        size = size < end - at ? size : end - at;
        char *found = allocate(size + 1);
        holds = size > 0 && read_all(descriptor, found, size, at) && !memcmp(found, reader.bytes, size);
        free(found);
    }
    arrfree(reader.bytes);
    return holds;
}

// Leaves the file's times alone if it has these bytes already.
static bool write_if_different(int descriptor, const char *bytes, size_t size, const char *path, failure *why) {
    char *found = allocate(size);
    const bool same = read_all(descriptor, found, size, 0) && !memcmp(found, bytes, size);
    free(found);
    return same || write_all(descriptor, bytes, size, 0, path, why);
}

static long table_start(table kind) { return kind == TABLE_INDEX ? NPY_HEADER_BYTES : 0; }

// The index's header goes last, so that it never counts rows that are not there.
static bool complete_side_file(const publication *self, table kind, int descriptor, const char *path, failure *why) {
    if (!write_table(self, kind, descriptor, table_start(kind), lseek(descriptor, 0, SEEK_END), path, why))
        return false;
    char header[NPY_HEADER_BYTES];
    npy_header(header, "<i8", (size_t[]){self->whole.images, sizeof(index_row) / sizeof(int64_t)}, 2);
    return (kind != TABLE_INDEX || write_if_different(descriptor, header, sizeof header, path, why)) &&
           flush_file(descriptor, path, why);
}

// Staging

static bool open_staged(const publication *self, staged_file *file, const char *path, failure *why) {
    if (!staged_file_open(file, path, why)) return false;
    if (!file->replaces && self->target->has_model) copy_permissions(file->descriptor, &self->target->model);
    return true;
}

static bool close_staged(staged_file *file, bool written, failure *why) {
    if (written && flush_file(file->descriptor, file->path, why))
        return staged_file_close(file, why) && flush_folder_of(file->path, why);
    staged_file_discard(file);
    return false;
}

static bool stage_side_file(const publication *self, table kind, const char *path, failure *why) {
    staged_file file;
    return open_staged(self, &file, path, why) &&
           close_staged(&file, complete_side_file(self, kind, file.descriptor, path, why), why);
}

static cJSON *final_line(const matrix *target, const manifest_entry *entry, const ledger_slot *slot, int64_t row) {
    static const char *const keys_of_rows[] = {"row", "checksum", "shape", "grid_thw", "times", NULL};
    const bool is_lost = entry->has_result && !slot->has_result;
    cJSON *line = is_lost ? manifest_line_amended(entry, NULL, "its rows were damaged; encode it again")
                          : cJSON_Duplicate(entry->json, true);
    for (const char *const *key = keys_of_rows; is_lost && *key; key++)
        cJSON_DeleteItemFromObjectCaseSensitive(line, *key);
    cJSON_DeleteItemFromObjectCaseSensitive(line, "replaces");
    if (!target->leaves_backlog) cJSON_DeleteItemFromObjectCaseSensitive(line, "unflushed");
    cJSON_DeleteItemFromObjectCaseSensitive(line, "occurrence");
    if (slot->matrix.occurrence) json_add_count(line, "occurrence", slot->matrix.occurrence);
    if (slot->has_result) manifest_set_count(line, "row", row);
    return line;
}

static bool was_cancelled(const matrix *target, failure *why) {
    const atomic_int *cancelled = target->base.options.cancelled;
    if (!cancelled || !*cancelled) return false;
    fail(why, "%s: it was not updated, since the run was stopped", target->base.options.path);
    return true;
}

static bool write_manifest(const publication *self, const staged_file *file, failure *why) {
    const matrix *target = self->target;
    bool written = staged_file_put(file, json_line(cJSON_Duplicate(target->header, true)), why);
    int64_t row = 0;
    map_seek(self->order, "");
    for (ledger_slot slot; written && map_next(self->order, &slot);) {
        manifest_entry entry;
        if (was_cancelled(target, why)) return false;
        if (!ledger_read(target->entries, slot.line, &entry))
            return fail(why, "%s could not be read back; run again", file->path);
        written = staged_file_put(file, json_line(final_line(target, &entry, &slot, row)), why);
        if (slot.has_result) row += slot.matrix.rows;
        manifest_entry_free(&entry);
    }
    return written;
}

static bool stage_manifest(const publication *self, failure *why) {
    staged_file file;
    return open_staged(self, &file, self->target->names.manifest, why) &&
           close_staged(&file, write_manifest(self, &file, why), why);
}

// Makes a whole matrix of a file that has the rows. The header goes last, since readers go by it.
static bool frame_rows(const publication *self, int descriptor, failure *why) {
    const store_options *options = &self->target->base.options;
    const long end = matrix_offset(self->target, (int64_t)self->whole.rows);
    if (lseek(descriptor, 0, SEEK_END) != end && ftruncate(descriptor, end)) return fail_to_write(why, options->path);
    if (options->kind->has_grids && !write_table(self, TABLE_GRIDS, descriptor, end, 0, options->path, why))
        return false;
    if (!options->kind->header) return true;
    size_t size;
    char *header = options->kind->header(&size, &self->whole, options->settings);
    const bool written = write_if_different(descriptor, header, size, options->path, why);
    free(header);
    return written;
}

static bool gather_rows(const publication *self, const staged_file *file, failure *why) {
    enum { WRITEBACK_BYTES = 32 << 20 }; // so that the disk works while the rows are copied
    const matrix *target = self->target;
    output copy = {.descriptor = file->descriptor, .name = file->path, .start = matrix_offset(target, 0)};
    size_t next_writeback = WRITEBACK_BYTES;
    map_seek(self->order, "");
    for (ledger_slot slot; next_with_rows(self, &slot);) {
        if (was_cancelled(target, why)) return false;
        if (copy.bytes >= next_writeback) {
            start_writeback(file->descriptor);
            next_writeback = copy.bytes + WRITEBACK_BYTES;
        }
        uint64_t checksum;
        if (matrix_read_rows(&checksum, target, &slot, &copy, why) && checksum == slot.matrix.checksum) continue;
        if (why->text[0]) return false;
        matrix_seal(target, false, why);
        return fail(why, "%s has a damaged row, or changed during the run; run again to repair it", file->path);
    }
    return frame_rows(self, file->descriptor, why);
}

static bool stage_matrix(const publication *self, failure *why) {
    staged_file file;
    return open_staged(self, &file, self->target->base.options.path, why) &&
           close_staged(&file, gather_rows(self, &file, why), why);
}

// The marker

// It is written whole or not at all, and a zero is neither value.
typedef struct {
    char is_replacing, is_gathered;
} marker;

enum { NO = 'n', YES = 'y' };

static bool rename_pending(const char *pending, const char *path, failure *why) {
    return rename(pending, path) == 0 || errno == ENOENT || fail_to_write(why, path);
}

// Each step may have been done before.
static bool carry_out(marker plan, const char *path, const matrix_names *names, failure *why) {
    const char *pending = plan.is_replacing == YES ? names->new_pending : names->pending;
    return (plan.is_gathered == YES ? staged_file_place(path, why) : rename_pending(pending, path, why)) &&
           staged_file_place(names->index, why) && staged_file_place(names->list, why) &&
           staged_file_place(names->manifest, why) && remove_file(pending, why) && remove_file(names->pending, why) &&
           (plan.is_replacing == NO || remove_file(names->new_manifest, why)) && flush_folder_of(path, why) &&
           remove_file(names->marker, why) && flush_folder_of(path, why);
}

static bool write_marker(marker plan, const char *path, failure *why) {
    const int descriptor = open_locked(path, false, path, why);
    if (descriptor < 0) return false;
    const bool written = write_all(descriptor, &plan, sizeof plan, 0, path, why) && flush_file(descriptor, path, why) &&
                         flush_folder_of(path, why);
    close(descriptor);
    return written;
}

static bool abandon_staged(const char *path, const matrix_names *names, failure *why) {
    if (!remove_file(names->marker, why)) return false;
    staged_file_abandon(path);
    staged_file_abandon(names->list);
    staged_file_abandon(names->index);
    staged_file_abandon(names->manifest);
    return true;
}

bool matrix_recover(const char *path, const matrix_names *names, failure *why) {
    marker plan = {0};
    const int descriptor = open(names->marker, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0 && !is_gone(names->marker)) return fail(why, "%s: %m", names->marker);
    const bool is_bound = read_all(descriptor, &plan, sizeof plan, 0) && plan.is_replacing && plan.is_gathered;
    if (descriptor >= 0) close(descriptor);
    return is_bound ? carry_out(plan, path, names, why) : abandon_staged(path, names, why);
}

// The two ways to publish

static bool has_index(const publication *self) { return !self->target->base.options.settings->request.form.pool; }

static bool adopt_pending(const publication *self, failure *why) {
    const matrix *target = self->target;
    const char *path = target->base.options.path;
    struct stat earlier;
    if (stat(path, &earlier) == 0) copy_permissions(target->files[IN_PENDING], &earlier);
    return frame_rows(self, target->files[IN_PENDING], why) &&
           (target->leaves_backlog ? check_writes : flush_file)(target->files[IN_PENDING], path, why);
}

static bool publish_anew(const publication *self, failure *why) {
    const matrix *target = self->target;
    const matrix_names *names = &target->names;
    const char *path = target->base.options.path;
    // A link is written through, and may lead to another disk than that of the pending rows.
    struct stat status;
    const bool gathers = !self->lies_in[IN_PENDING] || (lstat(path, &status) == 0 && S_ISLNK(status.st_mode));
    const bool keeps_manifest =
        self->lies_in[IN_PENDING] && !target->is_replacing && !ledger_has_stale_lines(target->entries);
    const marker plan = {target->is_replacing ? YES : NO, gathers ? YES : NO};
    if ((gathers ? stage_matrix(self, why) : adopt_pending(self, why)) &&
        stage_side_file(self, TABLE_LIST, names->list, why) &&
        (!has_index(self) || stage_side_file(self, TABLE_INDEX, names->index, why)) &&
        (keeps_manifest || stage_manifest(self, why)) && write_marker(plan, names->marker, why))
        return carry_out(plan, path, names, why);
    abandon_staged(path, names, &(failure){0});
    return false;
}

// Appends to the file if that is all that it lacks.
static bool update_side_file(const publication *self, table kind, const char *path, failure *why) {
    const int descriptor = open(path, O_RDWR | O_CLOEXEC);
    struct stat status;
    const bool grows = descriptor >= 0 && fstat(descriptor, &status) == 0 && status.st_nlink == 1 &&
                       holds_start_of_table(self, kind, descriptor, table_start(kind));
    const bool updated = grows ? complete_side_file(self, kind, descriptor, path, why)
                               : stage_side_file(self, kind, path, why) && staged_file_place(path, why);
    if (descriptor >= 0) close(descriptor);
    return updated;
}

static bool is_unchanged(const publication *self) {
    const matrix *target = self->target;
    const long end = matrix_offset(target, (int64_t)self->whole.rows);
    if (!target->is_well_formed || self->whole.rows != target->published.rows) return false;
    if (!target->base.options.kind->has_grids) return lseek(target->files[IN_MATRIX], 0, SEEK_END) == end;
    return self->whole.images == target->published.images &&
           holds_start_of_table(self, TABLE_GRIDS, target->files[IN_MATRIX], end);
}

static bool can_publish_in_place(const publication *self) {
    const matrix *target = self->target;
    return self->lies_in[IN_MATRIX] && !target->is_replacing &&
           (is_unchanged(self) || (target->is_growable && self->whole.rows >= target->published.rows));
}

static bool publish_in_place(const publication *self, failure *why) {
    const matrix *target = self->target;
    const matrix_names *names = &target->names;
    const int descriptor = target->files[IN_MATRIX];
    return (!target->is_growable || frame_rows(self, descriptor, why)) &&
           flush_file(descriptor, target->base.options.path, why) &&
           (!has_index(self) || update_side_file(self, TABLE_INDEX, names->index, why)) &&
           update_side_file(self, TABLE_LIST, names->list, why) &&
           (!ledger_has_stale_lines(target->entries) ||
            (stage_manifest(self, why) && staged_file_place(names->manifest, why))) &&
           remove_file(names->pending, why);
}

// A matrix whose manifest was lost may hold rows that this run cannot account for.
static bool check_nothing_is_lost(const publication *self, bool prune, failure *why) {
    const store_options *options = &self->target->base.options;
    if (self->unvouched)
        return fail(why,
                    "%s has lost its settings, and nothing shows that the matrix's rows were made with these; name one "
                    "of its images too, or add --overwrite to drop them",
                    self->target->names.manifest);
    return prune || options->overwrite || self->target->unidentified_rows <= self->new_rows ||
           fail(why, "%s has rows whose paths are lost; name all of its inputs, or add --prune to drop those rows",
                options->path);
}

static bool publish(publication *self, bool prune, store_report *report, failure *why) {
    const matrix *target = self->target;
    const matrix_names *names = &target->names;
    put_in_order(self, prune, report);
    measure(self);
    // Nothing is replaced by a matrix that holds nothing because every input failed.
    if (target->is_replacing ? !self->any_encoded : self->any_failed && !self->whole.rows) {
        report->kept = report->pruned = 0;
        return true;
    }
    report->needs_other_command = !check_nothing_is_lost(self, prune, why);
    if (report->needs_other_command) return false;
    if (target->unidentified_rows)
        say("%s: rows whose paths were lost, and that this run's take the place of: %lld", target->base.options.path,
            (long long)target->unidentified_rows);
    return (can_publish_in_place(self) ? publish_in_place(self, why) : publish_anew(self, why)) &&
           (has_index(self) || !target->had_index || remove_file(names->index, why)) &&
           (!prune || (remove_file(names->new_manifest, why) && remove_file(names->new_pending, why))) &&
           matrix_seal(target, true, why);
}

bool matrix_publish(matrix *target, bool prune, store_report *report, failure *why) {
    publication self = {
        .target = target, .order = map_open(sizeof(ledger_slot), MAP_MEMORY_BYTES), .whole = target->published};
    self.whole.rows = self.whole.images = 0;
    const bool published = publish(&self, prune, report, why);
    map_close(self.order);
    if (!published) report->kept = report->pruned = report->lost = 0;
    return published;
}
