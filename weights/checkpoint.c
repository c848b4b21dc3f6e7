#include "weights/checkpoint.h"

#include "base/files.h"
#include "base/mapping.h"
#include "weights/table.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

file_path path_in(const char *folder, const char *name) {
    file_path path;
    const char *separator = *folder && folder[strlen(folder) - 1] == '/' ? "" : "/";
    if (snprintf(path.text, sizeof path.text, "%s%s%s", folder, separator, name) >= PATH_MAX) path.text[0] = '\0';
    return path;
}

bool checkpoint_read_json(cJSON **out, const char *folder, const char *name, failure *why) {
    const file_path path = path_in(folder, name);
    mapping file;
    *out = NULL;
    if (access(path.text, F_OK) != 0) return true;
    if (!mapping_open(&file, path.text, why)) return fail(why, "%s: %s", path.text, why->text);
    cJSON *parsed = cJSON_ParseWithLength((const char *)file.bytes, file.size);
    mapping_close(&file);
    if (cJSON_IsObject(parsed)) {
        *out = parsed;
        return true;
    }
    cJSON_Delete(parsed);
    return fail(why, "%s: this is not a JSON object in UTF-8; repair it, or download it again", path.text);
}

enum { SETTINGS_FILES = 3 };
static const char *const file_names[] = {"config.json", "processor_config.json", "preprocessor_config.json",
                                         INDEX_FILE};

bool checkpoint_reads(const char *folder, const char *folder_of_path, const char *path) {
    for (size_t i = 0; i < sizeof file_names / sizeof *file_names; i++)
        if (same_file_at(path_in(folder, file_names[i]).text, path) ||
            (same_file_at(folder, folder_of_path) && !strcmp(basename(path), file_names[i])))
            return true;
    return false;
}

bool checkpoint_check_settings(const char *folder, stated_settings *stated, failure *why) {
    for (size_t i = 0; i < SETTINGS_FILES; i++) {
        cJSON *config;
        if (!checkpoint_read_json(&config, folder, file_names[i], why)) return false;
        const bool accepted =
            i == 0 ? settings_check_config(config, stated, why) : settings_check_processor(config, stated, why);
        stated->stand_in |= cJSON_HasObjectItem(config, STAND_IN_KEY);
        cJSON_Delete(config);
        if (!accepted) return fail(why, "%s: %s", path_in(folder, file_names[i]).text, why->text);
    }
    return true;
}

// Such a name stays inside its folder, and needs no escaping in a URL or a command.
static bool is_plain_name(const char *name) {
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    return name && *name && !strchr(".-", *name) && strlen(name) <= NAME_MAX && !name[strspn(name, allowed)];
}

bool checkpoint_tower_shards(cJSON **out, const char *folder, failure *why) {
    cJSON *index;
    *out = NULL;
    if (!checkpoint_read_json(&index, folder, INDEX_FILE, why)) return false;
    if (!index) return true;
    const cJSON *map = cJSON_GetObjectItemCaseSensitive(index, "weight_map"), *item;
    cJSON *shards = cJSON_CreateObject();
    for (item = cJSON_IsObject(map) ? map->child : NULL; item; item = item->next) {
        if (!table_claims(item->string)) continue;
        if (!is_plain_name(cJSON_GetStringValue(item))) break;
        if (!cJSON_GetObjectItemCaseSensitive(shards, item->valuestring))
            cJSON_AddNullToObject(shards, item->valuestring);
    }
    if (item) {
        fail(why,
             "%s: the shard that it gives for %.100s is not a plain file name, so it is not followed; download "
             "the index again, from a source that you trust",
             path_in(folder, INDEX_FILE).text, item->string);
        cJSON_Delete(shards);
    } else
        *out = shards;
    cJSON_Delete(index);
    return *out != NULL;
}
