#include "encoder/sources/input_list.h"

#include "base/allocate.h"

#include <string.h>

// The entry's text is the path, the name and the error, run together.
typedef struct {
    uint64_t position;
    page_place page;
    stamp listed;
    int path_length, name_length, archive_length, occurrence; // a page's path starts with its document's
    uint8_t kind;
    bool admitted, replaces, is_video, is_piped, is_assigned;
} stored_input;

void input_list_free(input_list *self) {
    map_close(self->entries);
    *self = (input_list){0};
}

void input_list_add(input_list *self, const input *item) {
    if (!self->entries) self->entries = map_open(sizeof(stored_input), MAP_MEMORY_BYTES);
    const char *name = item->name ? item->name : "";
    const stored_input record = {.position = item->position,
                                 .page = item->page,
                                 .listed = item->listed,
                                 .path_length = (int)strlen(item->path),
                                 .name_length = (int)strlen(name),
                                 .archive_length = item->archive ? (int)strlen(item->archive) : 0,
                                 .occurrence = item->occurrence,
                                 .kind = item->kind,
                                 .admitted = item->admitted,
                                 .replaces = item->replaces,
                                 .is_video = item->is_video,
                                 .is_piped = item->is_piped,
                                 .is_assigned = item->is_assigned};
    char *text = JOIN_TEXTS(item->path, name, item->error ? item->error : "");
    map_put(self->entries, key_of(item->position).text, &record, text);
    free(text);
    self->count++;
    self->new_outputs[item->kind] += !item->replaces;
}

void input_list_rewind(const input_list *self) {
    if (self->entries) map_seek(self->entries, "");
}

bool input_list_next(const input_list *self, input *out) {
    stored_input record;
    const char *path = self->entries ? map_next(self->entries, &record) : NULL;
    if (!path) return false;
    const char *name = path + record.path_length, *error = name + record.name_length;
    *out = (input){.kind = record.kind,
                   .path = allocated(strndup(path, record.path_length)),
                   .name = record.name_length ? allocated(strndup(name, record.name_length)) : NULL,
                   .error = copy_text(*error ? error : NULL),
                   .archive = record.archive_length ? allocated(strndup(path, record.archive_length)) : NULL,
                   .position = record.position,
                   .page = record.page,
                   .is_video = record.is_video,
                   .is_piped = record.is_piped,
                   .is_assigned = record.is_assigned,
                   .listed = record.listed,
                   .admitted = record.admitted,
                   .replaces = record.replaces,
                   .occurrence = record.occurrence};
    return true;
}
