// Any bytes as a list of paths. The first byte chooses the separator, and whether the list is live.
#include "encoder/sources/file_list.h"
#include "base/paths.h"
#include "encoder/formats/record.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

static void check_path(const char *path, bool nul_separated) {
    if (!*path || (!nul_separated && strpbrk(path, "\r\n"))) abort();

    char *name = contained_name(path), padded[PATH_MAX + 2];
    snprintf(padded, sizeof padded, "/%s/", name);
    if (*name == '/' || strstr(padded, "/../")) abort();
    free(name);

    cJSON *written = cJSON_CreateObject();
    json_add_name(written, "path", path);
    char *line = json_line(written);
    cJSON *read = cJSON_Parse(line);
    char *back = json_get_name(read, "path");
    if (!back || strcmp(back, path) != 0 || mbstowcs(NULL, line, 0) == (size_t)-1) abort();
    free(back);
    free(line);
    cJSON_Delete(read);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    if (size < 2) return 0;
    setlocale(LC_CTYPE, "C.UTF-8");
    file_list list = {.stream = fmemopen((void *)(bytes + 1), size - 1, "r"),
                      .name = "list",
                      .nul_separated = *bytes & 1,
                      .is_live = *bytes & 2};
    failure why;
    for (list_step step; (step = file_list_next(&list, &why)) == LIST_PATH || step == LIST_BAD_ENTRY;)
        if (step == LIST_PATH) check_path(list.path, list.nul_separated);
    fclose(list.stream);
    return 0;
}
