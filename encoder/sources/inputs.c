#include "encoder/sources/inputs.h"

#include "base/allocate.h"
#include "base/staged_file.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

// The members of an archive take the positions between its own and the next.
#define POSITION_STEP ((uint64_t)1 << 32)

// Numbers the input and returns whether it is this shard's. What has no name concerns every shard.
static bool belongs(inputs *self, input *item) {
    self->found += item->name && !item->error;
    if (item->name && !shard_includes(self->options->share, item->name)) return input_free(item), false;
    item->position = item->kind == INPUT_MEMBER ? ++self->member_position : (self->position += POSITION_STEP);
    return true;
}

static void list(inputs *self, input item) {
    self->open_ended |= item.kind == INPUT_ARCHIVE;
    if (belongs(self, &item)) input_list_add(&self->listed, &item), input_free(&item);
}

static void list_failure(inputs *self, const char *path) {
    char *error = format_text("%m");
    list(self, (input){.path = copy_text(path),
                       .name = image_has_extension(path) ? contained_name(path) : NULL,
                       .error = error});
}

static input named_file(const char *path) {
    if (tar_has_extension(path)) return (input){.path = copy_text(path), .kind = INPUT_ARCHIVE};
    const input_kind kind = video_has_extension(path) ? INPUT_VIDEO : INPUT_IMAGE;
    char *name = contained_name(path);
    if (*name) return (input){.path = copy_text(path), .name = name, .kind = kind};
    return free(name), (input){.path = copy_text(path), .error = copy_text(NOT_A_FILE)};
}

typedef struct ancestor {
    struct stat status;
    const struct ancestor *parent;
} ancestor;

typedef struct {
    uint64_t folder;
    int type;
} folder_entry;

// The keys sort by folder and then by bytes, so that the order is the same in every locale.
static char *entry_key(uint64_t folder, const char *name) { return format_text("%s%s", key_of(folder).text, name); }

// Sets errno if it fails.
static bool note_entries(inputs *self, const char *path, uint64_t number) {
    DIR *folder = opendir(path);
    if (!folder) return false;
    if (!self->folder_entries) self->folder_entries = map_open(sizeof(folder_entry), MAP_MEMORY_BYTES);
    for (const struct dirent *entry; (errno = 0, entry = readdir(folder));) {
        if (entry->d_name[0] == '.') continue;
        char *key = entry_key(number, entry->d_name);
        map_put(self->folder_entries, key, &(folder_entry){number, entry->d_type}, entry->d_name);
        free(key);
    }
    const int cause = errno;
    closedir(folder);
    return (errno = cause) == 0;
}

static void seek_after(inputs *self, uint64_t folder, const char *name) {
    char *key = entry_key(folder, name);
    map_seek(self->folder_entries, key);
    free(key);
}

static void list_file_in_folder(inputs *self, const char *path, size_t root_length) {
    const bool is_video = video_has_extension(path);
    if (image_has_extension(path) || (is_video && self->options->videos)) {
        const input_kind kind = is_video ? INPUT_VIDEO : INPUT_IMAGE;
        list(self, (input){.path = copy_text(path), .name = copy_text(path + root_length), .kind = kind});
    } else {
        self->passed_over_videos += is_video;
        self->passed_over_archives += tar_has_extension(path);
    }
}

// `folder` ends with a slash. Links are followed, but not into a folder that the walk is already in.
static void walk(inputs *self, const char *folder, size_t root_length, const ancestor *parent) {
    ancestor here = {.parent = parent};
    if (stat(folder, &here.status)) return list_failure(self, folder);
    for (const ancestor *above = parent; above; above = above->parent)
        if (same_file(&above->status, &here.status)) return;
    const uint64_t number = self->folders++;
    if (!note_entries(self, folder, number)) return list_failure(self, folder);
    seek_after(self, number, "");
    folder_entry entry;
    for (const char *name; (name = map_next(self->folder_entries, &entry)) && entry.folder == number;) {
        char *path = format_text("%s%s/", folder, name), *slash = strrchr(path, '/');
        int type = entry.type;
        struct stat status;
        *slash = '\0';
        // A dangling link counts as a file, so that it is reported.
        if (type == DT_LNK || type == DT_UNKNOWN) type = stat(path, &status) ? DT_REG : IFTODT(status.st_mode);
        if (type == DT_REG) list_file_in_folder(self, path, root_length);
        if (type == DT_DIR) {
            *slash = '/';
            walk(self, path, root_length, &here);
            *slash = '\0';
            seek_after(self, number, path + strlen(folder));
        }
        free(path);
    }
}

// Returns whether it names one image or video.
static bool list_operand(inputs *self, const char *path) {
    struct stat status;
    if (!strcmp(path, "-")) {
        list(self, (input){.path = copy_text("-"), .name = copy_text("stdin"), .kind = INPUT_STANDARD});
    } else if (stat(path, &status)) {
        list_failure(self, path);
    } else if (S_ISDIR(status.st_mode)) {
        char *folder = format_text("%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/");
        walk(self, folder, strlen(folder), NULL);
        free(folder);
        return false;
    } else {
        list(self, named_file(path));
    }
    return !tar_has_extension(path);
}

static void list_frames(inputs *self, const char *path) {
    struct stat status;
    if (stat(path, &status) || (errno = ENOTDIR, !S_ISDIR(status.st_mode))) return list_failure(self, path);
    char *name = contained_name(path);
    list(self, (input){.path = copy_text(path), .name = copy_text(*name ? name : "frames"), .kind = INPUT_VIDEO});
    free(name);
}

static bool open_list(inputs *self, const char *path, failure *why) {
    const bool standard = !strcmp(path, "-");
    self->list = (file_list){.stream = standard ? stdin : fopen(path, "re"),
                             .name = standard ? "standard input" : path,
                             .nul_separated = self->options->nul_separated};
    struct stat status;
    if (!self->list.stream || fstat(fileno(self->list.stream), &status)) return fail(why, "%s: %m", path);
    self->is_live = standard || S_ISFIFO(status.st_mode);
    self->open_ended |= self->is_live;
    if (self->is_live) return true;
    list_step step;
    while ((step = file_list_next(&self->list, why)) == LIST_PATH) list(self, named_file(self->list.path));
    return step == LIST_END;
}

bool inputs_open(inputs *self, const input_options *options, failure *why) {
    *self = (inputs){.options = options};
    int readers = options->files_from && !strcmp(options->files_from, "-");
    for (int i = 0; i < options->operand_count; i++) readers += !strcmp(options->operands[i], "-");
    if (readers > 1) return fail(why, "standard input can be read only once, and `-` is given %d times", readers);

    bool plain = !options->files_from && !options->share.count;
    for (int i = 0; i < options->operand_count; i++) plain &= list_operand(self, options->operands[i]);
    map_close(self->folder_entries), self->folder_entries = NULL;
    if (options->frames) list_frames(self, options->frames);
    self->is_single = plain && self->listed.count == 1;
    return !options->files_from || open_list(self, options->files_from, why);
}

void inputs_close(inputs *self) {
    if (self->reading) tar_close(self->reading);
    if (self->list.stream && self->list.stream != stdin) fclose(self->list.stream);
    input_list_free(&self->listed), input_free(&self->archive);
}

static bool is_output(const inputs *self, const char *path) {
    struct stat output, status;
    return self->output && stat(self->output, &output) == 0 && stat(path, &status) == 0 && same_file(&output, &status);
}

static bool next_unexpanded(inputs *self, input *out) {
    if (!self->handing_over) input_list_rewind(&self->listed), self->handing_over = true;
    if (input_list_next(&self->listed, out)) return true;
    while (self->is_live && !self->broken.text[0] && file_list_next(&self->list, &self->broken) == LIST_PATH) {
        if (is_output(self, self->list.path)) return fail(&self->broken, OUTPUT_IS_INPUT, self->output);
        *out = named_file(self->list.path);
        if (belongs(self, out)) return true;
    }
    return false;
}

static input failed_archive(inputs *self, const failure *why) {
    return (input){
        .path = copy_text(self->archive.path), .error = copy_text(why->text), .position = ++self->member_position};
}

bool inputs_next(inputs *self, input *out) {
    for (failure why;;) {
        if (self->reading && tar_next(self->reading, out, &why)) {
            if (belongs(self, out)) return true;
        } else if (self->reading) {
            tar_close(self->reading), self->reading = NULL;
            if (why.text[0]) return *out = failed_archive(self, &why), true;
        } else {
            if (!next_unexpanded(self, out)) return false;
            if (out->kind != INPUT_ARCHIVE) return true;
            input_free(&self->archive), self->archive = *out;
            self->member_position = out->position;
            self->reading = tar_open(&self->archive, &why);
            if (!self->reading) return *out = failed_archive(self, &why), true;
        }
    }
}

void inputs_read_member(inputs *self, input *member, contents *file) {
    failure why;
    if (member->kind == INPUT_MEMBER && !member->error && !tar_read(self->reading, file, &why))
        member->error = copy_text(why.text);
}

bool inputs_any_found(const inputs *self, failure *why) {
    return self->found || fail(why, "no image was found; the formats are %s%s%s", image_formats(),
                               self->passed_over_videos ? ". Add --videos to take the videos in folders" : "",
                               self->passed_over_archives ? ". To read tar files, name them, as in FOLDER/*.tar" : "");
}

bool inputs_include(const inputs *self, const char *path) {
    struct stat target, status;
    if (stat(path, &target) || !S_ISREG(target.st_mode)) return false;
    if (self->list.stream && fstat(fileno(self->list.stream), &status) == 0 && same_file(&target, &status)) return true;
    bool found = false;
    input_list_rewind(&self->listed);
    for (input item; !found && input_list_next(&self->listed, &item); input_free(&item)) {
        const int missing = item.kind == INPUT_STANDARD ? fstat(fileno(stdin), &status) : stat(item.path, &status);
        found = !missing && same_file(&target, &status);
    }
    return found;
}
