// The cache is laid out as huggingface_hub's: blobs/HASH holds a file, snapshots/COMMIT/NAME links to it, and refs/main
// names the commit. A file enters blobs/ only after its hash has been checked.
#include "weights/pull.h"

#include "base/staged_file.h"
#include "weights/cache.h"
#include "weights/digest.h"
#include "weights/http.h"
#include "weights/table.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#define DEFAULT_ENDPOINT "https://huggingface.co"

// huggingface_hub's numbers, but for the last: it would wait for as long as it is asked.
enum { MAX_RETRIES = 5, LONGEST_BACKOFF_SECONDS = 8, LONGEST_WAIT_SECONDS = 3600 };

typedef struct {
    http *hub;
    const pull_observer *observer;
    file_path repository, blobs, snapshot;
    digest commit; // empty until the first answer; later files are asked for by it, in case main moves meanwhile
} pull;

typedef struct {
    const pull *owner;
    const char *name;
    digest hash;
    file_path partial;
    int descriptor;
    uint64_t size;
} download;

static file_path hub_path(const pull *self, const char *name) {
    return path_in(path_in(OFFICIAL_REPOSITORY "/resolve", self->commit.hex[0] ? self->commit.hex : "main").text, name);
}

// After a request that failed: waits, and returns true, if it is worth repeating.
static bool wait_to_retry(const pull *self, const char *name, http_outcome outcome, int retries, failure *why) {
    // A hub that was never reached is most likely a machine with no network, whose user should hear so at once.
    const bool may_pass = outcome == HTTP_BUSY || (outcome == HTTP_INTERRUPTED && self->commit.hex[0]);
    if (!may_pass || retries == MAX_RETRIES) return false;
    const long requested = outcome == HTTP_BUSY ? http_requested_wait(self->hub) : -1;
    if (requested > LONGEST_WAIT_SECONDS) return fail(why, "%s: it asks for %ld minutes", why->text, requested / 60);
    // The hub rounds its seconds down.
    const long seconds = requested >= 0 ? requested + 1 : MIN(1 << retries, LONGEST_BACKOFF_SECONDS);
    self->observer->notice("%s: %.*s; retry %d of %d in %ld s", name, (int)strcspn(why->text, ";"), why->text,
                           retries + 1, MAX_RETRIES, seconds);
    sleep(seconds);
    return true;
}

static bool append(void *context, const void *bytes, uint64_t count, uint64_t total, failure *why) {
    download *file = context;
    if (!write_all(file->descriptor, bytes, count, (long)file->size, file->partial.text, why)) return false;
    file->size += count;
    file->owner->observer->progress(file->name, file->size, total);
    return true;
}

static bool start_over(download *file, failure *why) {
    file->size = 0;
    return ftruncate(file->descriptor, 0) == 0 || fail_to_write(why, file->partial.text);
}

// Goes on for as long as the tries get further than those before.
static bool receive_rest(download *file, failure *why) {
    const pull *self = file->owner;
    uint64_t furthest = file->size;
    for (int retries = 0;; retries++) {
        if (file->size) self->observer->notice("%s: resuming at byte %ju", file->name, (uintmax_t)file->size);
        http_outcome outcome = http_get(self->hub, hub_path(self, file->name).text, file->size, append, file, why);
        if (outcome == HTTP_NO_RANGES) {
            if (!start_over(file, why)) return false;
            outcome = http_get(self->hub, hub_path(self, file->name).text, 0, append, file, why);
        }
        if (outcome == HTTP_DONE) return true;
        if (file->size > furthest) retries = 0;
        furthest = MAX(furthest, file->size);
        if (!wait_to_retry(self, file->name, outcome, retries, why))
            return fail(why, "%s: %s%s", file->name, why->text, file->size ? "; `glmvis pull` will resume" : "");
    }
}

static bool receive_and_check(download *file, failure *why) {
    const bool resumed = file->size > 0;
    digest found;
    if (!receive_rest(file, why) || !digest_file(&found, file->partial.text, &file->hash, why)) return false;
    if (strcmp(found.hex, file->hash.hex) == 0) return true;
    if (!start_over(file, why)) return false;
    if (resumed) return receive_and_check(file, why); // the fault may lie in what an earlier run left
    return fail(why,
                "%s: the download has the hash %s, and the hub reports %s, so it was discarded; try again, "
                "without any proxy or mirror",
                file->name, found.hex, file->hash.hex);
}

static bool download_blob(const pull *self, const char *name, const digest *hash, const char *blob, failure *why) {
    download file = {.owner = self, .name = name, .hash = *hash};
    char partial_name[sizeof hash->hex + 32];
    snprintf(partial_name, sizeof partial_name, "%s.glmvis.incomplete", hash->hex);
    file.partial = path_in(self->blobs.text, partial_name);
    file.descriptor = open(file.partial.text, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (file.descriptor < 0) return fail_to_write(why, file.partial.text);
    file.size = lseek(file.descriptor, 0, SEEK_END);
    const bool stored =
        receive_and_check(&file, why) &&
        ((fsync(file.descriptor) == 0 && rename(file.partial.text, blob) == 0) || fail_to_write(why, blob));
    close(file.descriptor);
    if (!stored && file.size == 0) unlink(file.partial.text);
    return stored;
}

static bool link_into_snapshot(const pull *self, const char *name, const digest *hash, failure *why) {
    const file_path link = path_in(self->snapshot.text, name), staged = path_in(self->snapshot.text, ".glmvis-link");
    if (!make_folders(self->snapshot.text, why)) return false;
    unlink(staged.text);
    return (symlink(path_in("../../blobs", hash->hex).text, staged.text) == 0 && rename(staged.text, link.text) == 0) ||
           fail_to_write(why, link.text);
}

// A large file's hash comes with the redirect to its storage, whose own answer to HEAD does not matter.
static http_outcome look_up(digest *hash, pull *self, const char *name, failure *why) {
    const http_outcome outcome = http_head(self->hub, hub_path(self, name).text, why);
    const bool is_linked = digest_parse(hash, http_first_header(self->hub, "X-Linked-Etag"));
    if (!is_linked && outcome != HTTP_DONE) return outcome;
    if ((is_linked || digest_parse(hash, http_last_header(self->hub, "ETag"))) &&
        (self->commit.hex[0] || digest_parse(&self->commit, http_first_header(self->hub, "X-Repo-Commit"))))
        return HTTP_DONE;
    fail(why, "the answer gives no valid hash and commit, so it is not a hub's; check HF_ENDPOINT, and any proxy");
    return HTTP_FAILED;
}

static bool fetch(pull *self, const char *name, bool is_optional, failure *why) {
    digest hash, found;
    http_outcome outcome = look_up(&hash, self, name, why);
    for (int retries = 0; wait_to_retry(self, name, outcome, retries, why); retries++)
        outcome = look_up(&hash, self, name, why);
    if (outcome != HTTP_DONE)
        return (is_optional && outcome == HTTP_NOT_FOUND) || fail(why, OFFICIAL_REPOSITORY "/%s: %s", name, why->text);
    self->snapshot = path_in(path_in(self->repository.text, "snapshots").text, self->commit.hex);

    const file_path blob = path_in(self->blobs.text, hash.hex);
    const bool is_cached = access(blob.text, F_OK) == 0;
    if (is_cached && !digest_file(&found, blob.text, &hash, why)) return false;
    const bool is_sound = is_cached && strcmp(found.hex, hash.hex) == 0;
    if (is_cached && !is_sound) self->observer->notice("%s: the cached copy is damaged", name);
    return (is_sound || download_blob(self, name, &hash, blob.text, why)) && link_into_snapshot(self, name, &hash, why);
}

static bool fetch_shards(pull *self, failure *why) {
    cJSON *shards;
    if (!checkpoint_tower_shards(&shards, self->snapshot.text, why)) return false;
    bool fetched = cJSON_GetArraySize(shards) > 0 ||
                   fail(why, "the index of " OFFICIAL_REPOSITORY " lists no vision tower; check HF_ENDPOINT");
    for (const cJSON *shard = fetched ? shards->child : NULL; shard && fetched; shard = shard->next)
        fetched = fetch(self, shard->string, false, why);
    cJSON_Delete(shards);
    return fetched;
}

static bool record_commit(const pull *self, failure *why) {
    const file_path refs = path_in(self->repository.text, "refs");
    staged_file file;
    if (!make_folders(refs.text, why) || !staged_file_open(&file, path_in(refs.text, "main").text, why)) return false;
    if (write_all(file.descriptor, self->commit.hex, strlen(self->commit.hex), AT_POSITION, file.path, why))
        return staged_file_commit(&file, why);
    staged_file_discard(&file);
    return false;
}

static bool fetch_all(pull *self, failure *why) {
    // The settings come first, so that a checkpoint that glmvis would refuse costs no gigabyte.
    return fetch(self, INDEX_FILE, false, why) && fetch(self, "config.json", false, why) &&
           fetch(self, "processor_config.json", true, why) &&
           checkpoint_check_settings(self->snapshot.text, &(stated_settings){0}, why) && fetch_shards(self, why) &&
           record_commit(self, why);
}

// Two pulls would append to the same partial files, so the second waits.
static bool fetch_all_in_turn(pull *self, failure *why) {
    const file_path path = path_in(self->repository.text, ".glmvis.lock");
    if (!make_folders(self->blobs.text, why)) return fail(why, "%s (HF_HOME sets the cache's place)", why->text);
    const int lock = open(path.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (lock < 0) return fail_to_write(why, path.text);
    if (flock(lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        self->observer->notice("waiting for another `glmvis pull` to end");
        flock(lock, LOCK_EX);
    }
    const bool fetched = fetch_all(self, why);
    close(lock);
    return fetched;
}

// $HF_TOKEN, or the token that `hf auth login` stored, without the white space around it.
static void read_token(char token[static 1024]) {
    const char *variable = getenv("HF_TOKEN");
    if (variable && sscanf(variable, "%1023s", token) == 1) return;
    FILE *stored = fopen(cache_token_file().text, "re");
    if (!stored || fscanf(stored, "%1023s", token) != 1) token[0] = '\0';
    if (stored) fclose(stored);
}

const char *pull_offline_variable(void) {
    const char *own = getenv("HF_HUB_OFFLINE"), *variable = own && *own ? "HF_HUB_OFFLINE" : "TRANSFORMERS_OFFLINE";
    const char *value = getenv(variable);
    return value && fnmatch("@(1|on|yes|true)", value, FNM_EXTMATCH | FNM_CASEFOLD) == 0 ? variable : NULL;
}

bool weights_pull(file_path *folder, const pull_observer *observer, failure *why) {
    const char *stated = getenv("HF_ENDPOINT");
    char token[1024], endpoint[PATH_MAX];
    read_token(token);
    snprintf(endpoint, sizeof endpoint, "%s", stated && *stated ? stated : DEFAULT_ENDPOINT);
    if (endpoint[strlen(endpoint) - 1] == '/') endpoint[strlen(endpoint) - 1] = '\0';

    pull self = {http_open(endpoint, token, why), observer, .repository = cache_repository(OFFICIAL_REPOSITORY)};
    self.blobs = path_in(self.repository.text, "blobs");
    const bool pulled = self.hub && fetch_all_in_turn(&self, why);
    http_close(self.hub);
    *folder = self.snapshot;
    return pulled;
}
