#include "encoder/sources/inputs.h"

#include "base/allocate.h"
#include "base/files.h"
#include "base/messages.h"
#include "base/paths.h"
#include "base/walk.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

// The members of an archive take the positions between its own and the next.
#define POSITION_STEP ((uint64_t)1 << 32)

// Numbers the input and returns whether it is this shard's. Archives, and what has no name, concern every shard.
static bool belongs(inputs *self, input *item) {
    const bool is_one_image = item->name && item->kind != INPUT_ARCHIVE;
    self->found += is_one_image && !item->error;
    self->incomplete |= item->error != NULL;
    if (is_one_image && !shard_includes(self->options->share, item->name)) return false;
    self->position += POSITION_STEP;
    item->position = self->position;
    return true;
}

static void list(inputs *self, input item) {
    self->open_ended |= item.kind == INPUT_ARCHIVE;
    if (belongs(self, &item)) input_list_add(&self->listed, &item);
    input_free(&item);
}

static input failed_input(const char *path, const char *error) {
    return (input){.path = copy_text(path), .error = copy_text(error)};
}

static input named_file(const inputs *self, const char *path) {
    input item = {.kind = video_has_extension(path) ? INPUT_VIDEO : INPUT_IMAGE, .path = copy_text(path)};
    if (tar_has_extension(path)) item.kind = INPUT_ARCHIVE;
    if (item.kind != INPUT_ARCHIVE || self->options->full_names) item.name = contained_name(path);
    if (item.name && !*item.name) input_disown(&item, NOT_A_FILE);
    return item;
}

// For an operand that is not there. It keeps its name if that looks like an image's or a video's.
static input missing_file(const char *path) {
    input item = failed_input(path, strerror(errno));
    if (image_has_extension(path) || video_has_extension(path)) item.name = contained_name(path);
    return item;
}

typedef struct {
    inputs *sources;
    size_t repeated_folders;
} folder_listing;

static bool is_taken_from_folders(const inputs *self, const char *path) {
    return image_has_extension(path) || (self->options->videos && video_has_extension(path));
}

static void list_found_file(inputs *self, const char *path, const char *name, const char *error) {
    list(self, (input){.kind = video_has_extension(path) ? INPUT_VIDEO : INPUT_IMAGE,
                       .path = copy_text(path),
                       .name = self->options->full_names ? contained_name(path) : copy_text(name),
                       .error = copy_text(error)});
}

// Any broken link may stand for a folder of images, and one without an extension most likely does.
static void list_broken_link(inputs *self, const char *path, const char *name) {
    const char *cause = strerror(errno);
    self->incomplete = true;
    if (is_taken_from_folders(self, path))
        list_found_file(self, path, name, cause);
    else if (!strchr(basename(path), '.'))
        list(self, failed_input(path, cause));
    else
        say("%s: this link is passed over: %s", path, cause);
}

static void list_finding(void *context, walk_finding found, const char *path, const char *name) {
    folder_listing *listing = context;
    inputs *self = listing->sources;
    switch (found) {
    case WALK_REPEATED_FOLDER: listing->repeated_folders++; break;
    case WALK_UNREADABLE_FOLDER: list(self, failed_input(path, strerror(errno))); break;
    case WALK_BROKEN_LINK: list_broken_link(self, path, name); break;
    case WALK_FILE:
        if (is_taken_from_folders(self, path)) return list_found_file(self, path, name, NULL);
        self->passed_over_videos += video_has_extension(path);
        self->passed_over_archives += tar_has_extension(path);
    }
}

static void list_folder(inputs *self, const char *path) {
    folder_listing listing = {self, 0};
    walk_folder(path, false, list_finding, &listing);
    if (listing.repeated_folders)
        say("%s: links passed over, since their folders are taken under other names: %zu", path,
            listing.repeated_folders);
}

// Returns whether it names one image or video.
static bool list_operand(inputs *self, const char *path) {
    struct stat status;
    if (!strcmp(path, "-")) {
        list(self, (input){.kind = INPUT_STREAM, .path = copy_text("-"), .name = copy_text("stdin")});
    } else if (stat(path, &status)) {
        list(self, missing_file(path));
    } else if (S_ISDIR(status.st_mode)) {
        list_folder(self, path);
        return false;
    } else {
        input item = named_file(self, path);
        if (item.kind == INPUT_IMAGE && !S_ISREG(status.st_mode)) item.kind = INPUT_STREAM;
        list(self, item);
    }
    return !tar_has_extension(path);
}

static void list_frames(inputs *self, const char *path) {
    struct stat status;
    if (stat(path, &status)) return list(self, failed_input(path, strerror(errno)));
    if (!S_ISDIR(status.st_mode)) return list(self, failed_input(path, strerror(ENOTDIR)));
    char *name = contained_name(path);
    list(self, (input){.kind = INPUT_VIDEO, .path = copy_text(path), .name = copy_text(*name ? name : "frames")});
    free(name);
}

static bool next_in_list(inputs *self, input *out) {
    failure why;
    const list_step step = self->broken.text[0] ? LIST_END : file_list_next(&self->list, &why);
    if (step == LIST_BROKEN) self->broken = why;
    if (step == LIST_BROKEN || step == LIST_END) return false;
    *out = step == LIST_PATH ? named_file(self, self->list.path) : failed_input(self->list.path, why.text);
    return true;
}

static bool open_list(inputs *self, const char *path, failure *why) {
    const bool standard = !strcmp(path, "-");
    self->list = (file_list){.stream = standard ? stdin : fopen(path, "re"),
                             .name = standard ? "standard input" : path,
                             .nul_separated = self->options->nul_separated};
    struct stat status;
    if (!self->list.stream || fstat(fileno(self->list.stream), &status)) return fail(why, "%s: %m", path);
    self->is_live = self->list.is_live = standard || S_ISFIFO(status.st_mode);
    self->open_ended |= self->is_live;
    for (input item; !self->is_live && next_in_list(self, &item);) list(self, item);
    return !self->broken.text[0] || fail(why, "%s", self->broken.text);
}

bool inputs_open(inputs *self, const input_options *options, failure *why) {
    *self = (inputs){.options = options};
    int readers = options->files_from && !strcmp(options->files_from, "-");
    for (int i = 0; i < options->operand_count; i++) readers += !strcmp(options->operands[i], "-");
    if (readers > 1) return fail(why, "standard input can be read only once, and `-` is given %d times", readers);

    bool plain = !options->files_from && !options->share.count;
    for (int i = 0; i < options->operand_count; i++) plain &= list_operand(self, options->operands[i]);
    if (options->frames) list_frames(self, options->frames);
    self->is_single = plain && self->listed.count == 1;
    return !options->files_from || open_list(self, options->files_from, why);
}

void inputs_close(inputs *self) {
    if (self->list.stream && self->list.stream != stdin) fclose(self->list.stream);
    input_list_free(&self->listed);
}

static bool next_live(inputs *self, input *out) {
    for (; next_in_list(self, out); input_free(out)) {
        if (self->output && same_file_at(self->output, out->path)) {
            fail(&self->broken, OUTPUT_IS_INPUT, self->output);
        } else if (belongs(self, out)) {
            out->request = ++self->requests;
            return true;
        }
    }
    return false;
}

bool inputs_next(inputs *self, input *out) {
    if (!self->handing_over) input_list_rewind(&self->listed);
    self->handing_over = true;
    *out = self->ahead;
    self->ahead = (input){0};
    if (!out->path && !input_list_next(&self->listed, out) && !(self->is_live && next_live(self, out))) return false;
    failure why;
    if (out->kind == INPUT_STREAM && !input_read(out, self->is_single, &why)) input_fail(out, why.text);
    return true;
}

// While one archive is read, the next is checked, so that the tower does not wait for that.
static void check_next_archive(inputs *self) {
    if (self->ahead.path || !input_list_next(&self->listed, &self->ahead) || self->ahead.kind != INPUT_ARCHIVE) return;
    self->check_ahead = archive_check_start(&self->ahead, self->options->share);
    self->checked_position = self->ahead.position;
}

static bool open_archive(inputs *self, archive_members *members, failure *why) {
    const bool is_under_way = self->check_ahead && self->checked_position == members->archive.position;
    archive_check *check =
        is_under_way ? self->check_ahead : archive_check_start(&members->archive, self->options->share);
    if (is_under_way) self->check_ahead = NULL;
    if (archive_check_finish(&members->next, &members->archive, check, why))
        members->reader = tar_open(members->archive.path, why);
    if (!self->check_ahead) check_next_archive(self);
    return members->reader;
}

// Fails with an empty text at the end of a whole archive.
static bool read_member(inputs *self, archive_members *members, input *out, failure *why) {
    if (!members->reader && !open_archive(self, members, why)) return false;
    for (tar_member member; tar_next(members->reader, &member, why) == TAR_IMAGE;) {
        self->found++;
        if (!shard_includes_member(self->options->share, &members->archive, member.name)) continue;
        *out = input_of_member(&members->archive, member.name, members->next);
        out->seen.size = member.size;
        members->next.index++;
        if (!tar_read(members->reader, &out->file, why)) input_fail(out, why->text);
        members->ended = tar_is_broken(members->reader);
        self->incomplete |= members->ended;
        return true;
    }
    return false;
}

bool inputs_next_member(inputs *self, archive_members *members, input *out) {
    failure why = {0};
    if (!members->ended && read_member(self, members, out, &why)) return true;
    if (why.text[0]) {
        *out = failed_input(members->archive.path, why.text);
        out->request = members->archive.request;
        members->ended = self->incomplete = true;
        return true;
    }
    tar_close(members->reader);
    input_free(&members->archive);
    *members = (archive_members){0};
    return false;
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
        const bool is_standard = item.kind == INPUT_STREAM && !strcmp(item.path, "-");
        const int missing = is_standard ? fstat(STDIN_FILENO, &status) : stat(item.path, &status);
        found = !missing && same_file(&target, &status);
    }
    return found;
}
