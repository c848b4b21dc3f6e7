// Walks a folder of results and reads the manifests in it and above it.
#include "encoder/commands/compare/listing.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "base/paths.h"
#include "base/walk.h"
#include "encoder/store/store.h"

#include <fnmatch.h>
#include <string.h>

#define FOLDER_MANIFEST "manifest*.jsonl"

static int by_name(const void *a, const void *b) {
    return strcmp(((const listed_file *)a)->name, ((const listed_file *)b)->name);
}

static int stem_length(const char *path) {
    return (int)(format_of_path(path) ? (size_t)(strrchr(path, '.') - path) : strlen(path));
}

static void add_file(listing *self, const char *path, const char *name) {
    arrput(self->files, ((listed_file){.path = copy_text(path), .name = format_text("%.*s", stem_length(name), name)}));
}

static void free_file(const listed_file *file) {
    free(file->document);
    free(file->path);
    free(file->name);
    free(file->failed);
    cJSON_Delete(file->grid);
    cJSON_Delete(file->precision);
}

// Returns the header, which the listing keeps, or NULL if there is no manifest of glmvis's. Close the reader anyway.
static const cJSON *open_manifest(listing *self, manifest_reader *reader, const char *path) {
    if (!manifest_reader_open(reader, path, &(failure){0}) || !reader->header) return NULL;
    cJSON *header = allocated(cJSON_Duplicate(reader->header, true));
    cJSON_AddItemToArray(self->headers, header);
    return header;
}

static bool describes(const cJSON *header, const listed_file *file) {
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(header, "format"));
    return name && format_named(name) == format_of_path(file->path);
}

static entry_times times_of(const manifest_entry *entry) {
    return (entry_times){entry->seen.modified_ns, entry->written_ns};
}

// A document that could not be opened has one line, and leaves the lines of its earlier pages as they were.
static void note_if_failed_document(listing *self, const manifest_entry *entry) {
    if (!entry->failed || entry->member || entry->seen.size < 0) return;
    if (!self->failed_documents) self->failed_documents = map_open(sizeof(entry_times), MAP_MEMORY_BYTES);
    const entry_times times = times_of(entry);
    map_put(self->failed_documents, entry->source, &times, entry->path);
}

// The path of a page's document if that has changed and failed since, or NULL. The caller frees it.
static char *failed_document(const listing *self, const char *source, entry_times page) {
    entry_times later;
    const char *path = self->failed_documents ? map_get(self->failed_documents, source, &later) : NULL;
    return path && later.written_ns > page.written_ns && later.modified_ns != page.modified_ns ? copy_text(path) : NULL;
}

// An entry's name, less `above` and after `below`, is a listed file's.
static void apply_manifest(listing *self, const char *path, const char *above, const char *below) {
    manifest_reader reader;
    const cJSON *header = open_manifest(self, &reader, path);
    for (manifest_entry entry; header && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry)) {
        note_if_failed_document(self, &entry);
        if (strncmp(entry.name, above, strlen(above)) != 0) continue;
        const listed_file wanted = {.name = format_text("%s%s", below, entry.name + strlen(above))};
        listed_file *file = bsearch(&wanted, self->files, arrlen(self->files), sizeof wanted, by_name);
        free(wanted.name);
        if (!file || !describes(header, file) || entry.written_ns < file->times.written_ns) continue;
        cJSON_Delete(file->grid);
        file->grid = cJSON_DetachItemFromObjectCaseSensitive(entry.json, "grid_thw");
        file->settings = header;
        cJSON_Delete(file->precision);
        file->precision = cJSON_DetachItemFromObjectCaseSensitive(entry.json, "precision");
        free(file->failed);
        file->failed = entry.failed ? copy_text(entry.path) : NULL;
        free(file->document);
        file->document = entry.member ? copy_text(entry.source) : NULL;
        file->times = times_of(&entry);
    }
    manifest_reader_close(&reader);
}

static void apply_manifests_in(listing *self, const char *folder, const char *above, const char *below) {
    char **paths;
    manifests_in_folder(&paths, folder);
    for (long i = 0; i < arrlen(paths); i++) apply_manifest(self, paths[i], above, below);
    manifests_free(paths);
}

// A part of an output folder is judged as it would be within the whole.
static void apply_manifests_above(listing *self, const char *folder) {
    char *real = realpath(folder, NULL), *path = format_text("%s/", real ? real : "");
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char *ancestor = format_text("%.*s", (int)(slash + 1 - path), path);
        apply_manifests_in(self, ancestor, slash + 1, "");
        free(ancestor);
    }
    free(path);
    free(real);
}

// A document's line may come after those of its pages, so this takes a second reading.
static char *failed_document_in_matrix(const listing *self, const char *manifest) {
    manifest_reader reader;
    char *failed = NULL;
    const bool opened = manifest_reader_open(&reader, manifest, &(failure){0});
    for (manifest_entry entry; opened && !failed && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry))
        if (entry.has_result && entry.member) failed = failed_document(self, entry.source, times_of(&entry));
    manifest_reader_close(&reader);
    return failed;
}

static void apply_matrix_manifest(listing *self, listed_file *file) {
    char *path = format_text("%s" MATRIX_MANIFEST, file->path);
    manifest_reader reader;
    const cJSON *header = open_manifest(self, &reader, path);
    file->is_matrix = header && describes(header, file);
    if (file->is_matrix) file->settings = header;
    bool has_pages = false;
    for (manifest_entry entry; file->is_matrix && !file->failed && manifest_reader_next(&reader, &entry);
         manifest_entry_free(&entry)) {
        note_if_failed_document(self, &entry);
        has_pages |= entry.member != NULL;
        if (entry.failed && entry.has_result) file->failed = copy_text(entry.path);
    }
    manifest_reader_close(&reader);
    if (!file->failed && has_pages && self->failed_documents) file->failed = failed_document_in_matrix(self, path);
    free(path);
}

typedef struct {
    listing *found;
    char **with_manifests; // the visible folders below the root that have any, by their names within it
    failure unreadable;
} search;

static void take_finding(void *context, walk_finding found, const char *path, const char *name) {
    search *self = context;
    const char *last_part = basename(name);
    if (found == WALK_UNREADABLE_FOLDER && !is_hidden(name)) fail(&self->unreadable, "%s: %m", path);
    if (found != WALK_FILE && found != WALK_BROKEN_LINK) return;
    if (fnmatch(FOLDER_MANIFEST, last_part, 0) != 0) {
        if (format_of_path(name) && !lies_beside_matrix(path)) add_file(self->found, path, name);
    } else if (last_part > name && !is_hidden(name)) {
        arrput(self->with_manifests, format_text("%.*s", (int)(last_part - name), name));
    }
}

// A hidden file is a result only if a manifest says so, as for an image that was named as ~/.cache/a.jpg.
static void drop_hidden_strangers(listing *self) {
    size_t kept = 0;
    for (const listed_file *file = self->files; file < self->files + arrlen(self->files); file++)
        if (file->settings || !is_hidden(file->name))
            self->files[kept++] = *file;
        else
            free_file(file);
    arrsetlen(self->files, kept);
}

static bool check_files(const listed_file *files, const char *root, failure *why) {
    if (arrlen(files) == 0) return fail(why, "%s holds no embeddings: no .npy, .safetensors, .json or raw file", root);
    for (long i = 1; i < arrlen(files); i++)
        if (by_name(&files[i - 1], &files[i]) == 0)
            return fail(why, "%s and %s are two results for one image; move one away", files[i - 1].path,
                        files[i].path);
    return true;
}

static bool list_folder(listing *self, const char *root, failure *why) {
    search walk = {.found = self};
    walk_folder(root, true, take_finding, &walk);
    char **folders = walk.with_manifests;
    const bool walked = !walk.unreadable.text[0] || fail(why, "%s", walk.unreadable.text);
    if (walked && self->files) {
        qsort(self->files, arrlen(self->files), sizeof *self->files, by_name);
        apply_manifests_above(self, root);
        for (long i = 0; i < arrlen(folders); i++) {
            if (i > 0 && strcmp(folders[i], folders[i - 1]) == 0) continue;
            char *folder = format_text("%s/%s", root, folders[i]);
            apply_manifests_in(self, folder, "", folders[i]);
            free(folder);
        }
        drop_hidden_strangers(self);
    }
    for (long i = 0; i < arrlen(folders); i++) free(folders[i]);
    arrfree(folders);
    return walked && check_files(self->files, root, why);
}

bool listing_open(listing *self, const char *path, failure *why) {
    struct stat status = {0};
    *self = (listing){.headers = allocated(cJSON_CreateArray())};
    if (strcmp(path, "-") != 0 && stat(path, &status) != 0) return fail(why, "%s: %m", path);
    self->is_folder = S_ISDIR(status.st_mode);
    if (self->is_folder && !list_folder(self, path, why)) return false;
    if (!self->is_folder) {
        char *folder = format_text("%.*s.", (int)(basename(path) - path), path);
        add_file(self, path, basename(path));
        apply_manifests_above(self, folder);
        free(folder);
    }
    for (long i = 0; i < arrlen(self->files); i++) {
        listed_file *file = &self->files[i];
        if (file->document && !file->failed) file->failed = failed_document(self, file->document, file->times);
        if (!file->settings) apply_matrix_manifest(self, file);
    }
    return true;
}

bool listed_index(mapping *index, const listed_file *matrix) {
    char *path = format_text("%s" MATRIX_INDEX, matrix->path);
    *index = (mapping){0};
    const bool has =
        matrix->is_matrix && manifest_has_index(matrix->settings) && mapping_open(index, path, &(failure){0});
    free(path);
    return has;
}

size_t index_length(const mapping *index) {
    return index->size < NPY_HEADER_BYTES ? 0 : (index->size - NPY_HEADER_BYTES) / sizeof(index_row);
}

index_row index_at(const mapping *index, size_t number) {
    index_row row;
    memcpy(&row, index->bytes + NPY_HEADER_BYTES + number * sizeof row, sizeof row);
    return row;
}

size_t listed_input_of_row(const listed_file *matrix, size_t row) {
    mapping index;
    if (!listed_index(&index, matrix)) return row;
    size_t number = 0;
    while (number + 1 < index_length(&index) && (size_t)index_at(&index, number + 1).first_row <= row) number++;
    mapping_close(&index);
    return number;
}

char *listed_input_path(const listed_file *matrix, size_t number) {
    char *list_path = format_text("%s" MATRIX_LIST, matrix->path), *line = NULL;
    FILE *list = matrix->is_matrix ? fopen(list_path, "re") : NULL;
    free(list_path);
    if (!list) return NULL;
    size_t room = 0;
    long length = 1;
    for (size_t read = 0; length > 0 && read <= number; read++) length = getline(&line, &room, list);
    char *path = length > 0 ? path_of_list_line(line, length) : NULL;
    free(line);
    fclose(list);
    return path;
}

void listing_close(listing *self) {
    map_close(self->failed_documents);
    for (long i = 0; i < arrlen(self->files); i++) free_file(&self->files[i]);
    arrfree(self->files);
    cJSON_Delete(self->headers);
}
