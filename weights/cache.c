#include "weights/cache.h"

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

file_path cache_home(void) {
    file_path path;
    if (path_from_environment(&path, "HF_HOME")) return path;
    if (!path_from_environment(&path, "XDG_CACHE_HOME")) path = path_in(user_home(), ".cache");
    return path_in(path.text, "huggingface");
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
