#include "weights/cache.h"

#include "weights/table.h"

#include <dirent.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *user_home(void) {
    const char *home = getenv("HOME");
    if (home && *home) return home;
    const struct passwd *user = getpwuid(getuid());
    return user ? user->pw_dir : "/";
}

// Whether the variable is set. A leading "~/" is expanded, as huggingface_hub does.
static bool path_from_environment(file_path *out, const char *variable) {
    const char *value = getenv(variable);
    if (!value || !*value) return false;
    if (strncmp(value, "~/", 2) == 0)
        *out = path_in(user_home(), value + 2);
    else
        snprintf(out->text, sizeof out->text, "%s", value);
    return true;
}

static file_path cache_home(void) {
    file_path path;
    if (path_from_environment(&path, "HF_HOME")) return path;
    if (!path_from_environment(&path, "XDG_CACHE_HOME")) path = path_in(user_home(), ".cache");
    return path_in(path.text, "huggingface");
}

file_path cache_token_file(void) {
    file_path path;
    return path_from_environment(&path, "HF_TOKEN_PATH") ? path : path_in(cache_home().text, "token");
}

file_path cache_repository(const char *repository) {
    file_path hub;
    if (!path_from_environment(&hub, "HF_HUB_CACHE") && !path_from_environment(&hub, "HUGGINGFACE_HUB_CACHE"))
        hub = path_in(cache_home().text, "hub");
    char name[NAME_MAX + 1];
    const int owner = (int)strcspn(repository, "/");
    snprintf(name, sizeof name, "models--%.*s--%s", owner, repository, repository + owner + 1);
    return path_in(hub.text, name);
}

typedef struct {
    bool (*accept)(const char *path, void *context);
    void *context;
} search;

// `file` is within the snapshot, or NULL for the snapshot itself.
static bool offer(const search *self, const char *snapshots, const char *commit, const char *file) {
    file_path path = path_in(snapshots, commit);
    if (file) path = path_in(path.text, file);
    return commit[0] && commit[0] != '.' && access(path.text, F_OK) == 0 && self->accept(path.text, self->context);
}

// A later download of some other file moves refs/main to a snapshot without the tower, so the others count too.
static bool search_repository(const search *self, const char *repository, const char *file) {
    const file_path folder = cache_repository(repository), snapshots = path_in(folder.text, "snapshots");
    char latest[65] = "";
    FILE *reference = fopen(path_in(folder.text, "refs/main").text, "re");
    if (reference && fscanf(reference, "%64[0-9a-f]", latest) != 1) latest[0] = '\0';
    if (reference) fclose(reference);
    if (offer(self, snapshots.text, latest, file)) return true;

    struct dirent **entries = NULL;
    const int count = scandir(snapshots.text, &entries, NULL, alphasort);
    bool accepted = false;
    for (int i = 0; i < count; i++) {
        const char *commit = entries[i]->d_name;
        accepted = accepted || (strcmp(commit, latest) != 0 && offer(self, snapshots.text, commit, file));
        free(entries[i]);
    }
    free(entries);
    return accepted;
}

bool cache_search(bool (*accept)(const char *path, void *context), void *context) {
    // Only copies with the official values: a rounded or quantised tower is used when it is asked for.
    const search self = {accept, context};
    return search_repository(&self, OFFICIAL_REPOSITORY, NULL) ||
           search_repository(&self, "antirez/glm-5.3-flash-gguf", "GLM-5.3-Flash-Vision-Encoder.gguf") ||
           search_repository(&self, "unsloth/GLM-5.3-Flash-GGUF", "mmproj-BF16.gguf");
}
