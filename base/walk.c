#include "base/walk.h"

#include "base/allocate.h"
#include "base/paths.h"
#include "base/sorted_map.h"

#include <dirent.h>
#include <errno.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

typedef struct {
    char *real_root;
    size_t root_length;
    bool hidden_too;
    walk_visitor *visit;
    void *context;
    sorted_map *entries; // of the folders that have been opened
    sorted_map *walked;  // those folders, by device and inode
    uint64_t folders;
} walk;

typedef struct {
    uint64_t folder;
    int type;
} folder_entry;

static void report(const walk *self, walk_finding found, const char *path) {
    self->visit(self->context, found, path, path + self->root_length);
}

// The keys sort by folder and then by bytes, so that the order is the same in every locale.
static char *entry_key(uint64_t folder, const char *name) { return JOIN_TEXTS(key_of(folder).text, name); }

// Sets errno if it fails.
static bool note_entries(walk *self, const char *path, uint64_t number) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(folder);
        if (!entry) break;
        if (!strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..")) continue;
        char *key = entry_key(number, entry->d_name);
        map_put(self->entries, key, &(folder_entry){number, entry->d_type}, entry->d_name);
        free(key);
    }
    const int cause = errno;
    closedir(folder);
    errno = cause;
    return cause == 0;
}

static void seek_after(walk *self, uint64_t folder, const char *name) {
    char *key = entry_key(folder, name);
    map_seek(self->entries, key);
    free(key);
}

static bool has_own_name(const walk *self, const char *path) {
    char *real = realpath(path, NULL);
    const char *name = real ? path_below(self->real_root, real) : NULL;
    const bool has = name ? self->hidden_too || !is_hidden(name) : real && !strcmp(real, self->real_root);
    free(real);
    return has;
}

// `links` is the number of links on the way from the root.
static bool is_repeated(walk *self, const char *path, const struct stat *status, int links) {
    if (links == 0) return false;
    if (has_own_name(self, path)) return true;
    char *key = entry_key(status->st_dev, key_of(status->st_ino).text);
    const bool walked = map_get(self->walked, key, NULL);
    map_put(self->walked, key, NULL, NULL);
    free(key);
    return walked && links > 1;
}

static void descend(walk *self, const char *folder, int links);

// Returns whether it walked a folder.
static bool take_entry(walk *self, const char *path, int type, int links) {
    struct stat status;
    if (type == DT_UNKNOWN) type = lstat(path, &status) ? DT_LNK : IFTODT(status.st_mode);
    if (type == DT_LNK) {
        if (stat(path, &status)) {
            report(self, WALK_BROKEN_LINK, path);
            return false;
        }
        type = IFTODT(status.st_mode);
        links++;
    }
    if (type == DT_REG) report(self, WALK_FILE, path);
    if (type != DT_DIR) return false;
    char *folder = format_text("%s/", path);
    descend(self, folder, links);
    free(folder);
    return true;
}

static void descend(walk *self, const char *folder, int links) {
    const uint64_t number = self->folders++;
    struct stat status;
    if (stat(folder, &status)) return report(self, WALK_UNREADABLE_FOLDER, folder);
    if (is_repeated(self, folder, &status, links)) return report(self, WALK_REPEATED_FOLDER, folder);
    if (!note_entries(self, folder, number)) return report(self, WALK_UNREADABLE_FOLDER, folder);
    seek_after(self, number, "");
    folder_entry entry;
    for (const char *name; (name = map_next(self->entries, &entry)) && entry.folder == number;) {
        char *path = JOIN_TEXTS(folder, name);
        if (*name == '.' && !self->hidden_too)
            report(self, WALK_HIDDEN, path);
        else if (take_entry(self, path, entry.type, links))
            seek_after(self, number, path + strlen(folder));
        free(path);
    }
}

void walk_folder(const char *root, bool hidden_too, walk_visitor *visit, void *context) {
    char *folder = format_text("%s%s", root, root[strlen(root) - 1] == '/' ? "" : "/");
    walk self = {.root_length = strlen(folder),
                 .hidden_too = hidden_too,
                 .visit = visit,
                 .context = context,
                 .entries = map_open(sizeof(folder_entry), MAP_MEMORY_BYTES),
                 .walked = map_open(0, MAP_MEMORY_BYTES)};
    self.real_root = realpath(root, NULL);
    if (self.real_root)
        descend(&self, folder, 0);
    else
        report(&self, WALK_UNREADABLE_FOLDER, folder);
    map_close(self.walked);
    map_close(self.entries);
    free(self.real_root);
    free(folder);
}
