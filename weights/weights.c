// Opens a weight file, or all those of a folder, and explains why they are not a whole tower when they are not.
#include "weights/weights.h"

#include "base/files.h"
#include "base/mapping.h"
#include "weights/assemble.h"
#include "weights/cache.h"
#include "weights/fingerprint.h"
#include "weights/settings.h"

#include <dirent.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <libgen.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct weight_file {
    file_path path;
    bool holds_tower; // or a part of it
    mapping bytes;
    container contents;
    failure unreadable; // why it was passed over, within a folder
    struct weight_file *next;
} weight_file;

struct weights {
    file_path path;
    weight_file *files;
    assembly parts;
    stated_settings stated;
    pthread_mutex_t hashing;
    char fingerprint[17];
    uint64_t hashed_at; // the files' change_mark when the fingerprint was last found right
};

// aria2 gives a download its full size at once, so only its control file tells that parts are still zeros.
static bool check_download_ended(const char *path, failure *why) {
    char control[PATH_MAX + sizeof ".aria2"];
    snprintf(control, sizeof control, "%s.aria2", path);
    return access(control, F_OK) != 0 ||
           fail(why, "aria2 has not finished this download; run it again, or run `glmvis pull`");
}

// Of a path that is not too long to open.
static file_path copy_of(const char *path) {
    file_path copy;
    snprintf(copy.text, sizeof copy.text, "%s", path);
    return copy;
}

// Within a folder, a file that cannot be read, or holds something else, matters only if the tower needs it.
static bool add_file(weights *self, const char *path, bool in_folder, failure *why) {
    weight_file *file = calloc(1, sizeof *file);
    if (!file) return fail_out_of_memory(why);
    file->path = copy_of(path);
    file->next = self->files;
    self->files = file;

    const bool mapped = check_download_ended(path, why) && mapping_open(&file->bytes, path, why);
    if (mapped && in_folder && safetensors_lacks_tower(file->bytes.bytes, file->bytes.size)) {
        mapping_close(&file->bytes);
        return true;
    }
    container *contents = &file->contents;
    if (!mapped || !container_parse(contents, file->bytes.bytes, file->bytes.size, why) ||
        (contents->is_gguf && !settings_check_gguf(contents->metadata, &self->stated, why))) {
        const bool passes_over = in_folder && why->kind != FAILURE_MEMORY;
        fail_as(passes_over ? &file->unreadable : why, why->kind, "%s: %s", path, why->text);
        return passes_over;
    }
    self->stated.stand_in |= cJSON_HasObjectItem(contents->metadata, STAND_IN_KEY);
    const int count_before = self->parts.count;
    if (!assembly_add(&self->parts, contents, file->path.text, why)) return fail(why, "%s: %s", path, why->text);
    file->holds_tower = self->parts.count > count_before;
    if (contents->is_gguf && !self->stated.depth) self->stated.depth = self->parts.tower.depth; // it is never a shard
    return true;
}

static bool add_matching(weights *self, const char *pattern, failure *why) {
    struct dirent **entries;
    const int count = scandir(self->path.text, &entries, NULL, alphasort);
    if (count < 0) return fail(why, "%s: %m", self->path.text);
    bool added = true;
    for (int i = 0; i < count; i++) {
        if (added && fnmatch(pattern, entries[i]->d_name, FNM_PERIOD | FNM_CASEFOLD) == 0)
            added = add_file(self, path_in(self->path.text, entries[i]->d_name).text, true, why);
        free(entries[i]);
    }
    free(entries);
    return added;
}

// Fails if `path`, or with NULL any file, was passed over.
static bool check_readable(const weights *self, const char *path, failure *why) {
    for (const weight_file *file = self->files; file; file = file->next)
        if (file->unreadable.text[0] && (!path || strcmp(path, file->path.text) == 0))
            return fail(why, "%s", file->unreadable.text);
    return true;
}

// Parsing the index takes far longer than all the rest, so it is read only when the tower may be incomplete.
static bool check_shards(const weights *self, failure *why) {
    cJSON *shards;
    if (!checkpoint_tower_shards(&shards, self->path.text, why)) return false;
    bool sound = cJSON_GetArraySize(shards) > 0 || check_readable(self, NULL, why);
    for (const cJSON *shard = shards ? shards->child : NULL; shard && sound; shard = shard->next) {
        const file_path path = path_in(self->path.text, shard->string);
        sound = access(path.text, F_OK) == 0 ? check_readable(self, path.text, why)
                                             : fail(why,
                                                    "%s: the tower needs the shard %s, which is missing; download it "
                                                    "into this folder, or run `glmvis pull`",
                                                    self->path.text, shard->string);
    }
    cJSON_Delete(shards);
    return sound;
}

static bool check_complete(const weights *self, bool is_folder, failure *why) {
    const int found_depth = self->parts.tower.depth, depth = self->stated.depth ? self->stated.depth : found_depth;
    const char *missing = assembly_missing(&self->parts, depth ? depth : 1);
    // Without a stated depth, a lost shard with the last blocks would look like a shallower tower.
    const bool is_in_doubt = missing || (!self->stated.depth && depth != OFFICIAL_DEPTH);
    if (is_folder && is_in_doubt && !check_shards(self, why)) return false;
    if (!self->files)
        return fail(why, "%s: this folder has no .safetensors or .gguf file; `glmvis pull` fetches the weights",
                    self->path.text);
    if (self->parts.count == 0)
        return fail(why,
                    "%s: no tensor of GLM-5.3-Flash's vision tower is here, so this is another model or a shard of "
                    "the language model; `glmvis pull` fetches the right shard",
                    self->path.text);
    if (missing)
        return fail(why, "%s: the tower lacks %s; name a folder with all of the tower's shards, or run `glmvis pull`",
                    self->path.text, missing);
    if (found_depth != depth)
        return fail(why,
                    "%s: the settings give a depth of %d, but the tensors have %d blocks; use the settings that "
                    "came with these weights",
                    self->path.text, depth, found_depth);
    return true;
}

static bool add_folder(weights *self, failure *why) {
    return add_matching(self, "*.safetensors", why) && (self->parts.count || add_matching(self, "*.gguf", why)) &&
           checkpoint_check_settings(self->path.text, &self->stated, why);
}

// A shard that still has its name in a checkpoint is governed by the settings beside it.
static bool add_lone_file(weights *self, failure *why) {
    if (!add_file(self, self->path.text, false, why)) return false;
    file_path folder = self->path;
    const char *slash = strrchr(self->path.text, '/');
    return fnmatch("model*.safetensors", slash ? slash + 1 : self->path.text, 0) != 0 ||
           checkpoint_check_settings(dirname(folder.text), &self->stated, why);
}

static bool assemble(weights *self, bool is_folder, failure *why) {
    if (!(is_folder ? add_folder(self, why) : add_lone_file(self, why)) || !check_complete(self, is_folder, why))
        return false;
    model *tower = &self->parts.tower;
    tower->rms_epsilon = tower->block_epsilon = self->stated.epsilon > 0 ? self->stated.epsilon : NORM_EPSILON;
    return assembly_finish(&self->parts, why) || fail_as(why, why->kind, "%s: %s", self->path.text, why->text);
}

static weights *open_path(const char *path, failure *why) {
    struct stat status;
    if (stat(path, &status) != 0) {
        fail(why, "%s: %m; name a weight file or a checkpoint folder, or run `glmvis pull`", path);
        return NULL;
    }
    weights *self = calloc(1, sizeof *self);
    if (!self) {
        fail_out_of_memory(why);
        return NULL;
    }
    self->path = copy_of(path);
    pthread_mutex_init(&self->hashing, NULL);
    if (assemble(self, S_ISDIR(status.st_mode), why)) return self;
    weights_close(self);
    return NULL;
}

typedef struct {
    weights *found;
    failure first_refusal;
} cache_candidates;

static bool try_cached(const char *path, void *context) {
    cache_candidates *candidates = context;
    failure why;
    weights *self = open_path(path, &why);
    if (self && !self->stated.stand_in) {
        candidates->found = self;
        return true;
    }
    if (self) fail(&why, "%s: these are stand-in weights, which are used only when they are named", path);
    weights_close(self);
    if (!candidates->first_refusal.text[0]) candidates->first_refusal = why;
    return false;
}

weights *weights_open_cached(failure *why) {
    cache_candidates candidates = {0};
    if (cache_search(try_cached, &candidates)) return candidates.found;
    if (candidates.first_refusal.text[0])
        fail(why,
             "the download cache has no usable weights; run `glmvis pull`, or name them with the option model. It has "
             "%s",
             candidates.first_refusal.text);
    else
        fail(why, "no weights were found; run `glmvis pull` to download them (1.3 GB), or name them with the option "
                  "model or GLMVIS_MODEL");
    return NULL;
}

weights *weights_open(const char *path, failure *why) {
    if (path) return open_path(path, why);
    path = getenv("GLMVIS_MODEL");
    if (!path || !*path) return weights_open_cached(why);
    weights *self = open_path(path, why);
    if (!self) fail_as(why, why->kind, "GLMVIS_MODEL=%s", why->text);
    return self;
}

void weights_close(weights *self) {
    if (!self) return;
    assembly_free(&self->parts);
    for (weight_file *file = self->files, *next; file; file = next) {
        next = file->next;
        container_free(&file->contents);
        mapping_close(&file->bytes);
        free(file);
    }
    pthread_mutex_destroy(&self->hashing);
    free(self);
}

const model *weights_model(const weights *self) { return &self->parts.tower; }
const char *weights_path(const weights *self) { return self->path.text; }
bool weights_are_stand_in(const weights *self) { return self->stated.stand_in; }

const char *weights_file(const weights *self, int index) {
    for (const weight_file *file = self->files; file; file = file->next)
        if (file->holds_tower && index-- == 0) return file->path.text;
    return NULL;
}

bool weights_check_default_budget(const weights *self, failure *why) {
    return !self->stated.other_budget[0] || fail(why,
                                                 "%s: it sets %s, which is not glmvis's default; say which budget you "
                                                 "want, with both the options min_tokens and max_tokens",
                                                 self->path.text, self->stated.other_budget);
}

static uint64_t change_mark(const weights *self) {
    uint64_t mark = 0;
    for (const weight_file *file = self->files; file; file = file->next) mark += mapping_changed_ns(&file->bytes);
    return mark;
}

const char *weights_fingerprint(weights *self) {
    pthread_mutex_lock(&self->hashing);
    if (!self->fingerprint[0]) {
        self->hashed_at = change_mark(self);
        snprintf(self->fingerprint, sizeof self->fingerprint, "%016" PRIx64, fingerprint_of(&self->parts.tower));
    }
    pthread_mutex_unlock(&self->hashing);
    return self->fingerprint;
}

// A chmod or a rename moves the mark as a write does, and only the values can tell them apart.
static bool has_its_fingerprint(weights *self) {
    pthread_mutex_lock(&self->hashing);
    const uint64_t mark = change_mark(self);
    const bool has = !self->fingerprint[0] || mark == self->hashed_at ||
                     fingerprint_of(&self->parts.tower) == strtoull(self->fingerprint, NULL, 16);
    if (has) self->hashed_at = mark;
    pthread_mutex_unlock(&self->hashing);
    return has;
}

bool weights_are_intact(weights *self, failure *why) {
    for (const weight_file *file = self->files; file; file = file->next)
        if (!mapping_is_intact(&file->bytes, why)) return fail(why, "%s: %s", file->path.text, why->text);
    return has_its_fingerprint(self) || fail(why, "%s: the weights changed during the run; run again", self->path.text);
}

bool weights_include(const weights *self, const char *path) {
    for (const weight_file *file = self->files; file; file = file->next)
        if (same_file_at(file->path.text, path)) return true;
    file_path own = self->path, other = copy_of(path);
    struct stat status;
    const char *folder = stat(own.text, &status) == 0 && S_ISDIR(status.st_mode) ? own.text : dirname(own.text);
    return checkpoint_reads(folder, dirname(other.text), path);
}
