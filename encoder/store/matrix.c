// Admits a matrix's inputs, and writes and commits their rows.
#include "encoder/store/matrix.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/paths.h"
#include "base/preallocation.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

enum { COPY_BYTES = 1 << 18, LEAST_PREALLOCATED_BYTES = 1 << 18, MOST_BYTES_AHEAD = 256 << 20 };

const char *matrix_file_name(const matrix *self, row_file file) {
    if (file == IN_MATRIX) return self->base.options.path;
    return self->is_replacing ? self->names.new_pending : self->names.pending;
}

long matrix_offset(const matrix *self, int64_t row) {
    return self->base.options.kind->matrix_header_bytes + row * (long)self->row_bytes;
}

bool matrix_read_rows(uint64_t *checksum, const matrix *self, const ledger_slot *slot, output *copy, failure *why) {
    const long start = matrix_offset(self, slot->matrix.row), size = slot->matrix.rows * (long)self->row_bytes;
    char buffer[COPY_BYTES];
    XXH3_state_t *state = allocated(XXH3_createState());
    XXH3_64bits_reset(state);
    bool read = true;
    why->text[0] = '\0';
    for (long done = 0; read && done < size; done += COPY_BYTES) {
        const size_t count = MIN(size - done, COPY_BYTES);
        read = read_all(self->files[slot->matrix.file], buffer, count, start + done) &&
               (!copy || output_bytes(copy, buffer, count, why));
        if (read) XXH3_64bits_update(state, buffer, count);
    }
    *checksum = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return read;
}

// Admission

static char *identity_of(matrix *self, input *item) {
    char *source = input_source(item);
    char *identity = matrix_identity(self, source, input_member_name(item), item->is_piped ? input_checksum(item) : 0);
    free(source);
    return identity;
}

// Sets the input's occurrence: each time that a run names a source, that has rows of its own.
static char *take_key(matrix *self, input *item, ledger_slot *slot) {
    char *identity = identity_of(self, item), *key = matrix_key(identity, 0);
    for (ledger_get(self->entries, key, slot); slot->position; ledger_get(self->entries, key, slot)) {
        free(key);
        item->occurrence = matrix_next_repeat(self, identity, false);
        key = matrix_key(identity, item->occurrence);
    }
    free(identity);
    return key;
}

static char *trace_key(uint64_t trace, long offset) { return JOIN_TEXTS(key_of(trace).text, key_of(offset).text); }

static void gather_traces(matrix *self) {
    self->traces = map_open(sizeof(uint64_t), MAP_MEMORY_BYTES);
    ledger_slot slot;
    ledger_rewind(self->entries);
    for (const char *key, *path; ledger_next(self->entries, &key, &slot, &path);) {
        if (!slot.has_result || slot.position) continue;
        char *place = trace_key(slot.matrix.trace, slot.line.offset);
        map_put(self->traces, place, &slot.matrix.trace, key);
        free(place);
    }
}

// Looks for the rows of a source that has moved to where `item` is, and takes them from their key.
static bool take_moved_as(matrix *self, const char *name, input *item, ledger_slot *slot, manifest_entry *entry) {
    const uint64_t wanted = matrix_trace(name, item->seen);
    map_seek(self->traces, key_of(wanted).text);
    uint64_t trace;
    for (const char *key; (key = map_next(self->traces, &trace)) && trace == wanted; manifest_entry_free(entry)) {
        ledger_slot old;
        ledger_get(self->entries, key, &old);
        if (old.position || !ledger_read(self->entries, old.line, entry) || !is_gone(entry->source) ||
            source_compare(entry, item) != SOURCE_SAME)
            continue;
        if (slot->line.length) ledger_mark_stale(self->entries);
        *slot = old;
        ledger_drop(self->entries, key, &old);
        return true;
    }
    return false;
}

static bool take_moved(matrix *self, input *item, ledger_slot *slot, manifest_entry *entry) {
    if (!self->had_results || !input_stamp(item)) return false;
    if (!self->traces) gather_traces(self);
    // It may have been entered under its full name, as release 0.1.0 did when a name came twice.
    char *full_name = contained_name(item->path);
    const bool taken =
        take_moved_as(self, item->name, item, slot, entry) || take_moved_as(self, full_name, item, slot, entry);
    free(full_name);
    return taken;
}

static void claim(matrix *self, const char *key, const input *item, ledger_slot *slot, const char *path) {
    slot->position = item->position;
    slot->matrix.occurrence = item->occurrence;
    ledger_put(self->entries, key, slot, path);
}

static void claim_finished(matrix *self, const char *key, const manifest_entry *entry, const input *item,
                           ledger_slot *slot) {
    if (!entry_is_current(entry, item) || strcmp(entry->path, item->path) != 0)
        ledger_append(self->entries, manifest_line_amended(entry, item, NULL), slot);
    claim(self, key, item, slot, item->path);
}

static admission admit(store *base, input *item, failure *why) {
    matrix *self = (matrix *)base;
    pthread_mutex_lock(&self->lock);
    ledger_slot slot;
    manifest_entry entry = {0};
    char *key = take_key(self, item, &slot);
    if (item->page.number) ledger_forget_failed_document(self->entries, key);
    const bool known =
        slot.has_result ? ledger_read(self->entries, slot.line, &entry) : take_moved(self, item, &slot, &entry);
    const bool may_keep = known && !slot.matrix.doubtful && (!base->options.overwrite || base->overwrite_resumes);
    admission verdict = may_keep && source_compare(&entry, item) == SOURCE_SAME ? ADMIT_FINISHED : ADMIT_TO_DO;
    if (verdict == ADMIT_FINISHED && !manifest_entry_agrees(&entry, base->options.settings, why))
        verdict = ADMIT_REFUSED;
    if (verdict == ADMIT_FINISHED && entry_is_stale(&entry, item, base->options.settings)) verdict = ADMIT_TO_DO;
    if (verdict == ADMIT_FINISHED)
        claim_finished(self, key, &entry, item, &slot);
    else
        claim(self, key, item, &slot, known ? entry.path : NULL);
    pthread_mutex_unlock(&self->lock);
    manifest_entry_free(&entry);
    free(key);
    return verdict;
}

static bool is_member_finished(store *base, const char *key, const manifest_entry *entry, input *member) {
    (void)entry;
    (void)member;
    ledger_slot slot;
    ledger_get(((matrix *)base)->entries, key, &slot);
    return !slot.matrix.doubtful;
}

static void claim_member(store *base, const char *key, const manifest_entry *entry, input *member) {
    matrix *self = (matrix *)base;
    ledger_slot slot;
    ledger_get(self->entries, key, &slot);
    member->occurrence = slot.matrix.occurrence;
    claim_finished(self, key, entry, member, &slot);
}

static size_t admit_archive(store *base, input *archive) {
    matrix *self = (matrix *)base;
    pthread_mutex_lock(&self->lock);
    const size_t count =
        ledger_admit_archive(self->entries, archive, base, &(archive_rules){is_member_finished, claim_member});
    pthread_mutex_unlock(&self->lock);
    return count;
}

// Writing

static bool create_pending(matrix *self, failure *why) {
    const char *path = matrix_file_name(self, IN_PENDING);
    self->files[IN_PENDING] = open_locked(path, false, self->base.options.path, why);
    if (self->files[IN_PENDING] < 0) return false;
    if (self->has_model) copy_permissions(self->files[IN_PENDING], &self->model);
    return true;
}

// Returns whether the result's room is preallocated. That is done ahead, since it stops the other writers.
static bool preallocate_rows(matrix *self, const result *item) {
    const long start = matrix_offset(self, item->row), end = start + (long)(item->what.rows * self->row_bytes);
    if (end - start < LEAST_PREALLOCATED_BYTES) return false;
    if (end <= self->preallocated_end) return true;
    const long ahead = end + MIN(end, MOST_BYTES_AHEAD);
    if (!preallocate(self->files[self->appends_to], start, ahead)) return false;
    self->preallocated_end = ahead;
    return true;
}

static bool begin(store *base, result *item, failure *why) {
    matrix *self = (matrix *)base;
    if (self->files[self->appends_to] < 0 && !create_pending(self, why)) return false;
    pthread_mutex_lock(&self->writers_lock);
    item->row = self->begun_rows;
    self->begun_rows += (int64_t)item->what.rows;
    pthread_mutex_unlock(&self->writers_lock);
    result_aim(item, base, self->files[self->appends_to], base->options.path, matrix_offset(self, item->row), true);
    item->out.is_preallocated = preallocate_rows(self, item);
    return true;
}

static result *take_next_in_order(matrix *self) {
    for (long i = 0; i < arrlen(self->early); i++) {
        result *item = self->early[i];
        if (item->row != self->ended_rows) continue;
        arrdelswap(self->early, i);
        self->ended_rows += (int64_t)item->what.rows;
        return item;
    }
    return NULL;
}

// Rows are committed in their order, so that a kill leaves no gap, which only a copy could close.
static bool end(store *base, result *item, failure *why) {
    (void)why;
    matrix *self = (matrix *)base;
    if (item->begun) result_take_checksum(item);
    pthread_mutex_lock(&self->writers_lock);
    // Only a video can fail once it has begun, and nothing begins after a video until it has ended.
    if (item->error && item->begun) self->begun_rows = item->row;
    if (item->error)
        committer_add(self->commits, item);
    else
        arrput(self->early, item);
    for (result *next; (next = take_next_in_order(self));) committer_add(self->commits, next);
    pthread_mutex_unlock(&self->writers_lock);
    return true;
}

// Committing

static void enter_rows(matrix *self, const result *item, cJSON *line, ledger_slot *slot) {
    if (slot->matrix.rows) cJSON_AddTrueToObject(line, "replaces");
    if (self->leaves_backlog) cJSON_AddTrueToObject(line, "unflushed");
    matrix_vouch(self, slot, item->checksum);
    ledger_append(self->entries, line, slot);
    const int *grid = item->what.grid;
    slot->has_result = true;
    slot->matrix = (matrix_slot){.row = item->row,
                                 .rows = (int64_t)item->what.rows,
                                 .checksum = item->checksum,
                                 .grid = {grid[0], grid[1], grid[2]},
                                 .file = self->appends_to};
}

static void enter(matrix *self, result *item) {
    cJSON *line = item->error ? NULL : manifest_line(&item->source, &item->what, NULL, self->base.options.settings);
    if (line) {
        json_add_count(line, "row", item->row);
        manifest_set_checksum(line, "checksum", item->checksum);
    }
    pthread_mutex_lock(&self->lock);
    ledger_slot slot;
    char *identity = identity_of(self, &item->source), *key = matrix_key(identity, item->source.occurrence);
    char *earlier_path = copy_text(ledger_get(self->entries, key, &slot));
    if (line)
        enter_rows(self, item, line, &slot);
    else
        ledger_append_failure(self->entries, item, &slot);
    claim(self, key, &item->source, &slot, item->error ? earlier_path : item->source.path);
    pthread_mutex_unlock(&self->lock);
    free(earlier_path);
    free(key);
    free(identity);
}

static bool flush_rows(matrix *self, result **group, size_t count, failure *why) {
    int64_t first = INT64_MAX, end = 0;
    for (size_t i = 0; i < count; i++) {
        if (group[i]->error) continue;
        first = MIN(first, group[i]->row);
        end = group[i]->row + (int64_t)group[i]->what.rows;
    }
    if (end == 0) return true;
    if (self->appends_to == IN_PENDING && !self->is_pending_name_flushed) {
        if (!flush_folder_of(matrix_file_name(self, IN_PENDING), why)) return false;
        self->is_pending_name_flushed = true;
    }
    const int descriptor = self->files[self->appends_to];
    const char *path = self->base.options.path;
    if (self->leaves_backlog) return check_writes(descriptor, path, why);
    return flush_range(descriptor, matrix_offset(self, first), matrix_offset(self, end), path, why);
}

static bool commit(store *base, result **group, size_t count, group_kind kind, failure *why) {
    matrix *self = (matrix *)base;
    // Only a first matrix is published unflushed: any other takes the place of earlier rows, or shares their header.
    self->leaves_backlog = kind == GROUP_LEFTOVER && self->files[IN_MATRIX] < 0 && !self->is_replacing;
    if (!flush_rows(self, group, count, why)) return false;
    for (size_t i = 0; i < count; i++)
        if (group[i]->source.name) enter(self, group[i]);
    pthread_mutex_lock(&self->lock);
    const bool written = ledger_write(self->entries, why);
    pthread_mutex_unlock(&self->lock);
    return written && ledger_flush(self->entries, why);
}

// Opening and closing

static bool close_matrix(store *base, run_ending ending, bool complete, store_report *report, failure *why) {
    matrix *self = (matrix *)base;
    bool closed = committer_finish(self->commits, why);
    const long end = matrix_offset(self, self->ended_rows);
    if (self->preallocated_end > end) (void)!ftruncate(self->files[self->appends_to], end);
    // The lock is kept, so that a thread that is still admitting inputs writes nothing more.
    pthread_mutex_lock(&self->lock);
    const bool prunes = closed && ending == RUN_ENDED && ledger_may_prune(&base->options, complete, report);
    if (closed && ending == RUN_ENDED) ledger_name_stale_results(self->entries, base->options.settings, prunes);
    closed = closed && ledger_write(self->entries, why) && ledger_flush(self->entries, why);
    if (closed && ending == RUN_ENDED) closed = matrix_publish(self, prunes, report, why);
    if (self->is_replacing && self->ended_rows == 0) {
        unlink(self->names.new_pending);
        unlink(self->names.new_manifest);
    }
    unlink(self->names.lock);
    return closed;
}

static matrix_names names_beside(const char *path) {
    return (matrix_names){.list = format_text("%s" MATRIX_LIST, path),
                          .index = format_text("%s" MATRIX_INDEX, path),
                          .manifest = format_text("%s" MATRIX_MANIFEST, path),
                          .lock = hidden_beside(path, ".lock"),
                          .pending = hidden_beside(path, MATRIX_PENDING),
                          .marker = hidden_beside(path, ".commit"),
                          .new_pending = hidden_beside(path, ".new" MATRIX_PENDING),
                          .new_manifest = hidden_beside(path, ".new" MATRIX_MANIFEST)};
}

static bool has_bytes(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && status.st_size > 0;
}

static bool records_tokens(const char *manifest) {
    manifest_reader reader;
    const bool records = manifest_reader_open(&reader, manifest, &(failure){0}) && manifest_has_index(reader.header);
    manifest_reader_close(&reader);
    return records;
}

static bool check_absent(const char *path, failure *why) {
    return !has_bytes(path) ||
           fail(why, "%s is in the way, and no manifest says that it is glmvis's; move it, or write elsewhere", path);
}

static bool check_nothing_in_the_way(const matrix *self, manifest_standing standing, failure *why) {
    const store_options *options = &self->base.options;
    if (!options->settings->request.form.pool && !self->had_index && standing != MANIFEST_LOST &&
        !check_absent(self->names.index, why))
        return false;
    if (standing != MANIFEST_ABSENT) return true;
    return check_absent(self->names.list, why) &&
           (options->overwrite || !has_bytes(options->path) ||
            fail(why,
                 "%s has no manifest, so nothing can be added to it; add --overwrite to replace it, or write elsewhere",
                 options->path));
}

static bool open_ledger(matrix *self, failure *why) {
    const store_options *options = &self->base.options;
    self->had_index = records_tokens(self->names.manifest);
    const manifest_standing standing = manifest_survey(self->names.manifest, self->header, why);
    if (standing == MANIFEST_UNUSABLE || (standing == MANIFEST_CONFLICTS && !options->overwrite) ||
        !check_nothing_in_the_way(self, standing, why))
        return false;
    self->is_replacing = standing == MANIFEST_CONFLICTS || (standing != MANIFEST_AGREES && has_bytes(options->path));
    self->is_vouched = standing == MANIFEST_AGREES;
    self->base.overwrite_resumes = self->is_replacing;
    self->has_model = stat(options->path, &self->model) == 0 || stat(self->names.manifest, &self->model) == 0;
    self->model.st_mode |= S_IRUSR | S_IWUSR;
    self->entries = ledger_open(self->is_replacing ? self->names.new_manifest : self->names.manifest, self->header,
                                self->has_model ? &self->model : NULL, why);
    return self->entries && matrix_load(self, standing != MANIFEST_CONFLICTS && standing != MANIFEST_ABSENT, why);
}

store *matrix_open(const store_options *options, failure *why) {
    static matrix self = {
        .files = {-1, -1}, .writers_lock = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER};
    const encode_settings *settings = options->settings;
    self.names = names_beside(options->path);
    self.base = (store){.options = *options,
                        .disk = self.names.lock,
                        .order = settings->request.form.pool ? WRITE_ONE_AT_A_TIME : WRITE_BEGIN_IN_ORDER,
                        .resumable = true,
                        .admit = admit,
                        .admit_archive = admit_archive,
                        .begin = begin,
                        .end = end,
                        .close = close_matrix};
    self.base.options.is_live = false; // no row shows until the run ends
    self.header = manifest_header(options->kind, settings);
    manifest_set_checksum(self.header, "seal", 0);
    self.row_bytes = stored_row_bytes(settings, stage_columns(settings->request.stop));
    self.repeats = map_open(sizeof(int[2]), MAP_MEMORY_BYTES);
    if (open_locked(self.names.lock, false, options->path, why) < 0) return NULL;
    if (matrix_recover(options->path, &self.names, why) && open_ledger(&self, why))
        self.commits = committer_start(&self.base, commit, why);
    if (self.commits) return &self.base;
    unlink(self.names.lock);
    return NULL;
}
