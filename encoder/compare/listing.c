// Walks a folder of results and reads the manifests in it and above it.
#include "encoder/compare/listing.h"

#include "base/allocate.h"
#include "base/containers.h"
#include "encoder/store/manifest.h"

#include <dirent.h>
#include <fnmatch.h>
#include <fts.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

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

// Returns the header, which the listing keeps, or NULL if there is no manifest of glmvis's. Close the reader anyway.
static const cJSON *open_manifest(listing *self, manifest_reader *reader, const char *path) {
    if (!manifest_reader_open(reader, fopen(path, "re"), path, &(failure){{0}}) || !reader->header) return NULL;
    cJSON *header = allocated(cJSON_Duplicate(reader->header, true));
    cJSON_AddItemToArray(self->headers, header);
    return header;
}

static bool describes(const cJSON *header, const listed_file *file) {
    const char *name = cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(header, "format"));
    return name && format_named(name) == format_of_path(file->path);
}

// An entry's name, less `above` and after `below`, is a listed file's.
static void apply_manifest(listing *self, const char *path, const char *above, const char *below) {
    manifest_reader reader;
    const cJSON *header = open_manifest(self, &reader, path);
    for (manifest_entry entry; header && manifest_reader_next(&reader, &entry); manifest_entry_free(&entry)) {
        if (strncmp(entry.name, above, strlen(above)) != 0) continue;
        const listed_file wanted = {.name = format_text("%s%s", below, entry.name + strlen(above))};
        listed_file *file = bsearch(&wanted, self->files, arrlen(self->files), sizeof wanted, by_name);
        free(wanted.name);
        if (!file || !describes(header, file) || entry.written_ns < file->written_ns) continue;
        cJSON_Delete(file->grid);
        file->grid = cJSON_DetachItemFromObjectCaseSensitive(entry.json, "grid_thw");
        file->settings = header;
        file->failed = cJSON_HasObjectItem(entry.json, "error");
        file->written_ns = entry.written_ns;
    }
    manifest_reader_close(&reader);
}

static int is_folder_manifest(const struct dirent *entry) { return fnmatch(FOLDER_MANIFEST, entry->d_name, 0) == 0; }

static void apply_manifests_in(listing *self, const char *folder, const char *above, const char *below) {
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_folder_manifest, alphasort);
    for (int i = 0; i < count; i++) {
        char *path = format_text("%s/%s", folder, entries[i]->d_name);
        apply_manifest(self, path, above, below);
        free(path), free(entries[i]);
    }
    free(entries);
}

// A part of an output folder is judged as it would be within the whole.
static void apply_manifests_above(listing *self, const char *folder) {
    char *real = realpath(folder, NULL), *path = format_text("%s/", real ? real : "");
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        char *ancestor = format_text("%.*s", (int)(slash + 1 - path), path);
        apply_manifests_in(self, ancestor, slash + 1, "");
        free(ancestor);
    }
    free(path), free(real);
}

static void apply_matrix_manifest(listing *self, listed_file *file) {
    char *path = format_text("%s" MATRIX_MANIFEST, file->path);
    manifest_reader reader;
    const cJSON *header = open_manifest(self, &reader, path);
    if (header && describes(header, file)) file->settings = header;
    manifest_reader_close(&reader);
    free(path);
}

// Also gathers the visible folders below `root` that have manifests, by their names within it.
static bool walk(listing *self, char ***with_manifests, const char *root, failure *why) {
    char *start = format_text("%s%s", root, root[strlen(root) - 1] == '/' ? "" : "/");
    FTS *tree = allocated(fts_open((char *[]){start, NULL}, FTS_LOGICAL, NULL));
    bool readable = true;
    for (FTSENT *entry; readable && (entry = fts_read(tree));) {
        const char *name = entry->fts_path + strlen(start);
        const int kind = entry->fts_info;
        const bool hidden = entry->fts_level > 0 && is_hidden(name);
        if (!hidden && (kind == FTS_DNR || kind == FTS_ERR || kind == FTS_NS))
            readable = fail(why, "%s: %s", entry->fts_path, strerror(entry->fts_errno));
        else if (kind != FTS_F && kind != FTS_SLNONE)
            continue;
        else if (fnmatch(FOLDER_MANIFEST, entry->fts_name, 0) == 0) {
            if (entry->fts_level > 1 && !hidden)
                arrput(*with_manifests, format_text("%.*s", (int)strlen(name) - entry->fts_namelen, name));
        } else if (format_of_path(name) && fnmatch("*" MATRIX_MANIFEST, name, 0) != 0)
            add_file(self, entry->fts_path, name);
    }
    fts_close(tree);
    free(start);
    return readable;
}

// A hidden file is a result only if a manifest says so, as for an image that was named as ~/.cache/a.jpg.
static void drop_hidden_strangers(listing *self) {
    size_t kept = 0;
    for (const listed_file *file = self->files; file < self->files + arrlen(self->files); file++)
        if (file->settings || !is_hidden(file->name))
            self->files[kept++] = *file;
        else
            free(file->path), free(file->name);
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
    char **folders = NULL;
    const bool walked = walk(self, &folders, root, why);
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
        char *folder = copy_text(path);
        add_file(self, path, strrchr(path, '/') ? strrchr(path, '/') + 1 : path);
        apply_manifests_above(self, dirname(folder));
        free(folder);
    }
    for (long i = 0; i < arrlen(self->files); i++)
        if (!self->files[i].settings) apply_matrix_manifest(self, &self->files[i]);
    return true;
}

char *listed_row_path(const listed_file *matrix, size_t row) {
    char *list_path = format_text("%s" MATRIX_LIST, matrix->path), *line = NULL;
    FILE *list = matrix->settings ? fopen(list_path, "re") : NULL;
    free(list_path);
    if (!list) return NULL;
    size_t room = 0, read = 0;
    while (read <= row && getline(&line, &room, list) > 0) read++;
    fclose(list);
    if (read <= row) return free(line), NULL;
    return strsep(&line, "\n");
}

void listing_close(listing *self) {
    for (long i = 0; i < arrlen(self->files); i++)
        free(self->files[i].path), free(self->files[i].name), cJSON_Delete(self->files[i].grid);
    arrfree(self->files);
    cJSON_Delete(self->headers);
}
