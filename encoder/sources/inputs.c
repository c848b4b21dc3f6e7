#include "encoder/sources/inputs.h"

#include "base/allocate.h"
#include "base/files.h"
#include "base/messages.h"
#include "base/paths.h"
#include "base/walk.h"
#include "encoder/sources/pages.h"
#include "encoder/sources/pipe.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

// The members of an archive take the positions between its own and the next.
#define POSITION_STEP ((uint64_t)1 << 32)

bool inputs_has_members(const inputs *self, const input *item) {
    return item->kind == INPUT_ARCHIVE ||
           (item->kind == INPUT_DOCUMENT && !(item->request && self->keeps_documents_whole));
}

// Numbers the input and returns whether it is this shard's. What has members, or no name, concerns every shard.
static bool belongs(inputs *self, input *item) {
    item->is_assigned = item->name && !inputs_has_members(self, item);
    self->found += item->is_assigned && !item->error;
    self->incomplete |= item->error || item->hides_more;
    if (item->is_assigned && !shard_includes(self->options->share, item->name)) return false;
    self->position += POSITION_STEP;
    item->position = self->position;
    return true;
}

// Examining

static void examine_page(input *item, size_t document_length, int number) {
    input document = {.path = allocated(strndup(item->path, document_length)), .request = item->request};
    document.name = contained_name(document.path);
    input_take_kind(&document, kind_by_reading(document.path), &(page_ranges){1, {{number, number}}});
    if (document.kind == INPUT_DOCUMENT) {
        input_free(item);
        *item = input_of_page(&document, 0);
    } else {
        input_fail(item, document.error ? document.error : NO_DOCUMENT);
    }
    input_free(&document);
}

static void become_archive(const inputs *self, input *item) {
    item->kind = INPUT_ARCHIVE;
    if (self->options->full_names) return;
    free(item->name);
    item->name = NULL;
}

// Finds out what a file is: by its name if that is an archive's or a video's, and otherwise by its content.
static void examine(const inputs *self, input *item, origin from) {
    if (item->error || from == ORIGIN_SETTLED) return;
    int page;
    const size_t document_length = page_path_split(item->path, &page);
    if (document_length) return examine_page(item, document_length, page);
    file_kind kind = kind_by_name(item->path);
    if (kind != FILE_ARCHIVE && kind != FILE_VIDEO) kind = kind_by_reading(item->path);
    if (kind == FILE_ARCHIVE && from == ORIGIN_NAMED)
        become_archive(self, item);
    else
        input_take_kind(item, kind, self->options->pages);
}

static void read_piped(const inputs *self, input *item, bool patient) {
    pipe_read(item, self->options->pages, patient);
    if (item->kind == INPUT_ARCHIVE) become_archive(self, item);
}

// Listing

static void add(inputs *self, input *item) {
    self->open_ended |= inputs_has_members(self, item);
    self->has_several |= inputs_has_members(self, item);
    if (belongs(self, item)) input_list_add(&self->listed, item);
}

static void add_pages(inputs *self, input *document) {
    self->has_several = true;
    for (size_t i = 0; i < document->pages.count; i++) {
        input page = input_of_page(document, i);
        add(self, &page);
        input_free(&page);
    }
}

static void list_examined(inputs *self) {
    int unsettled = 0;
    for (int i = 0; i < self->unlisted_count; i++) unsettled += self->unlisted[i].origin != ORIGIN_SETTLED;
#pragma omp parallel for schedule(dynamic) if (unsettled > 1)
    for (int i = 0; i < self->unlisted_count; i++) examine(self, &self->unlisted[i].item, self->unlisted[i].origin);
    for (int i = 0; i < self->unlisted_count; i++) {
        input *item = &self->unlisted[i].item;
        self->incomplete |= item->hides_more;
        if (item->kind == INPUT_DOCUMENT)
            add_pages(self, item);
        else if (input_lacks_pages(item) && self->unlisted[i].origin == ORIGIN_FOUND)
            passed_over_add(&self->passed_over, FILE_WITHOUT_PAGES, item->path);
        else
            add(self, item);
        input_free(item);
    }
    self->unlisted_count = 0;
}

static void list(inputs *self, input item, origin from) {
    self->unlisted[self->unlisted_count].item = item;
    self->unlisted[self->unlisted_count++].origin = from;
    if (self->unlisted_count == EXAMINED_TOGETHER) list_examined(self);
}

static void list_failure(inputs *self, const char *path, const char *error) {
    list(self, input_of_failure(path, error), ORIGIN_SETTLED);
}

// Among the many files of a folder or a list, an image's extension is believed until the image is read.
static void list_one_of_many(inputs *self, input item, origin from) {
    list(self, item, kind_by_name(item.path) == FILE_IMAGE ? ORIGIN_SETTLED : from);
}

static input named_file(const char *path) {
    input item = {.path = copy_text(path), .name = contained_name(path)};
    if (!*item.name) input_disown(&item, NOT_A_FILE);
    return item;
}

// For an operand that is not there. It keeps its name if that looks like an image's, a document's or a video's.
static input missing_file(const char *path, int cause) {
    input item = input_of_failure(path, strerror(cause));
    if (kind_is_taken(kind_by_name(path), (taken_kinds){true, true})) item.name = contained_name(path);
    return item;
}

typedef struct {
    inputs *sources;
    size_t repeated_folders;
} folder_listing;

static bool is_taken_from_folders(const inputs *self, const char *path) {
    return kind_is_taken(kind_by_name(path), self->options->taken);
}

static void list_found_file(inputs *self, const char *path, const char *name, const char *error) {
    const input item = {.path = copy_text(path),
                        .name = self->options->full_names ? contained_name(path) : copy_text(name),
                        .error = copy_text(error)};
    list_one_of_many(self, item, ORIGIN_FOUND);
}

static void pass_over(inputs *self, const char *path) {
    file_kind kind = kind_by_name(path);
    if (kind == FILE_UNKNOWN && kind_is_taken(kind_by_reading(path), (taken_kinds){true, true})) kind = FILE_MISNAMED;
    passed_over_add(&self->passed_over, kind, path);
}

// Any broken link may stand for a folder of images, and one without an extension most likely does.
static void list_broken_link(inputs *self, const char *path, const char *name) {
    const char *cause = strerror(errno);
    self->incomplete = true;
    if (is_taken_from_folders(self, path))
        list_found_file(self, path, name, cause);
    else if (!strchr(basename(path), '.'))
        list_failure(self, path, cause);
    else
        say("%s: this link is passed over: %s", path, cause);
}

static void list_finding(void *context, walk_finding found, const char *path, const char *name) {
    folder_listing *listing = context;
    inputs *self = listing->sources;
    switch (found) {
    case WALK_REPEATED_FOLDER: listing->repeated_folders++; break;
    case WALK_UNREADABLE_FOLDER: list_failure(self, path, strerror(errno)); break;
    case WALK_HIDDEN: passed_over_add(&self->passed_over, FILE_HIDDEN, path); break;
    case WALK_BROKEN_LINK: list_broken_link(self, path, name); break;
    case WALK_FILE:
        if (is_taken_from_folders(self, path)) return list_found_file(self, path, name, NULL);
        pass_over(self, path);
    }
}

static void list_folder(inputs *self, const char *path) {
    folder_listing listing = {self, 0};
    self->has_several = true;
    walk_folder(path, false, list_finding, &listing);
    if (listing.repeated_folders)
        say("%s: links passed over, since their folders are taken under other names: %zu", path,
            listing.repeated_folders);
}

// What a stream holds decides where the results may go, and which shards it concerns. So standard input is read now,
// and so is a pipe that is the only input. Other pipes wait for their turn, since one writer may feed them all.
static void list_stream(inputs *self, const char *path) {
    const input_options *options = self->options;
    const bool is_standard = !strcmp(path, "-");
    const bool is_alone = options->operand_count == 1 && !options->files_from && !options->frames;
    input item = {.kind = INPUT_STREAM,
                  .path = copy_text(path),
                  .name = is_standard ? copy_text("stdin") : contained_name(path),
                  .is_piped = true};
    if (kind_by_name(path) == FILE_ARCHIVE) become_archive(self, &item);
    if (!is_standard && !is_alone) {
        // Only the shard that reads it learns which pages or members it has.
        self->incomplete |= item.kind == INPUT_STREAM && !shard_includes(options->share, item.name);
        return list(self, item, ORIGIN_SETTLED);
    }
    list_examined(self);
    read_piped(self, &item, true);
    add(self, &item);
    self->piped = item;
}

static void list_operand(inputs *self, const char *path) {
    struct stat status;
    if (!strcmp(path, "-")) return list_stream(self, path);
    const int cause = stat(path, &status) ? errno : 0;
    self->has_several |= kind_by_name(path) == FILE_ARCHIVE;
    if (cause && !page_path_split(path, &(int){0}))
        list(self, missing_file(path, cause), ORIGIN_SETTLED);
    else if (cause || S_ISREG(status.st_mode))
        list(self, named_file(path), ORIGIN_NAMED);
    else if (S_ISDIR(status.st_mode))
        list_folder(self, path);
    else
        list_stream(self, path);
}

static void pass_over_beside_frames(inputs *self, const char *folder) {
    DIR *entries = opendir(folder);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        if (*entry->d_name == '.' || image_has_extension(entry->d_name)) continue;
        char *path = JOIN_TEXTS(folder, "/", entry->d_name);
        passed_over_add(&self->passed_over, kind_by_name(path) == FILE_SIDECAR ? FILE_SIDECAR : FILE_NO_FRAME, path);
        free(path);
    }
    if (entries) closedir(entries);
}

static void list_frames(inputs *self, const char *path) {
    struct stat status;
    if (stat(path, &status)) return list_failure(self, path, strerror(errno));
    if (!S_ISDIR(status.st_mode)) return list_failure(self, path, strerror(ENOTDIR));
    pass_over_beside_frames(self, path);
    char *name = contained_name(path);
    list(
        self,
        (input){
            .kind = INPUT_VIDEO, .path = copy_text(path), .name = copy_text(*name ? name : "frames"), .is_video = true},
        ORIGIN_SETTLED);
    free(name);
}

static bool next_in_list(inputs *self, input *out) {
    failure why;
    const list_step step = self->broken.text[0] ? LIST_END : file_list_next(&self->list, &why);
    if (step == LIST_BROKEN) self->broken = why;
    if (step == LIST_BROKEN || step == LIST_END) return false;
    *out = step == LIST_PATH ? named_file(self->list.path) : input_of_failure(self->list.path, why.text);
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
    for (input item; !self->is_live && next_in_list(self, &item);) list_one_of_many(self, item, ORIGIN_NAMED);
    list_examined(self);
    return !self->broken.text[0] || fail(why, "%s", self->broken.text);
}

bool inputs_open(inputs *self, const input_options *options, failure *why) {
    *self = (inputs){.options = options};
    int readers = options->files_from && !strcmp(options->files_from, "-");
    for (int i = 0; i < options->operand_count; i++) readers += !strcmp(options->operands[i], "-");
    if (readers > 1) return fail(why, "standard input can be read only once, and `-` is given %d times", readers);

    for (int i = 0; i < options->operand_count; i++) list_operand(self, options->operands[i]);
    if (options->frames) list_frames(self, options->frames);
    list_examined(self);
    self->is_single = !options->files_from && !options->share.count && !self->has_several && self->listed.count == 1;
    return !options->files_from || open_list(self, options->files_from, why);
}

void inputs_close(inputs *self) {
    if (self->list.stream && self->list.stream != stdin) fclose(self->list.stream);
    input_list_free(&self->listed);
    input_free(&self->piped);
}

// Handing over

static bool next_live(inputs *self, input *out) {
    for (; next_in_list(self, out); input_free(out)) {
        out->request = self->requests + 1;
        examine(self, out, ORIGIN_NAMED);
        if (self->output && same_file_at(self->output, out->path)) {
            fail(&self->broken, OUTPUT_IS_INPUT, self->output);
        } else if (belongs(self, out)) {
            self->requests++;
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
    if (!out->is_piped) return true;
    if (out->position != self->piped.position) {
        read_piped(self, out, false);
        self->incomplete |= out->error || out->hides_more;
        return true;
    }
    input_free(out);
    *out = self->piped;
    self->piped = (input){0};
    return true;
}

bool inputs_any_found(const inputs *self, failure *why) {
    return self->found || fail(why, "no image was found; the formats are %s", image_formats());
}

bool inputs_include(const inputs *self, const char *path) {
    struct stat target, status;
    if (stat(path, &target) || !S_ISREG(target.st_mode)) return false;
    if (self->list.stream && fstat(fileno(self->list.stream), &status) == 0 && same_file(&target, &status)) return true;
    bool found = false;
    input_list_rewind(&self->listed);
    for (input item; !found && input_list_next(&self->listed, &item); input_free(&item)) {
        const bool is_standard = item.is_piped && !strcmp(item.path, "-");
        const int missing =
            is_standard ? fstat(STDIN_FILENO, &status) : stat(item.archive ? item.archive : item.path, &status);
        found = !missing && same_file(&target, &status);
    }
    return found;
}
