#include "encoder/formats/stages.h"

#include <stdio.h>
#include <stdlib.h>

enum { FIRST_BLOCK = STAGE_BLOCK, AFTER_BLOCKS = FIRST_BLOCK + MAX_DEPTH };

int stage_number(stage point) {
    if (point.kind > STAGE_BLOCK) return AFTER_BLOCKS + (point.kind - STAGE_DOWNSAMPLE);
    return point.kind == STAGE_BLOCK ? FIRST_BLOCK + point.block : (int)point.kind;
}

int stage_after(int number, int depth) { return number + 1 == FIRST_BLOCK + depth ? AFTER_BLOCKS : number + 1; }

stage_text stage_name_of(int number) {
    static const stage_text before[] = {{"patches"}, {"embed"}}, after[] = {{"downsample"}, {"output"}};
    if (number < FIRST_BLOCK) return before[number];
    if (number >= AFTER_BLOCKS) return after[number - AFTER_BLOCKS];
    stage_text name;
    snprintf(name.text, sizeof name.text, "block:%d", number - FIRST_BLOCK);
    return name;
}

int stage_number_named(const char *name) {
    if (strncmp(name, "block", 5) != 0) {
        for (int number = 0; number < MAX_STAGES; number++)
            if (strcmp(name, stage_name_of(number).text) == 0) return number;
        return -1;
    }
    const char *digits = name + 5 + (strspn(name + 5, ":_-.") == 1);
    const long block = strtol(digits, NULL, 10);
    return *digits && !digits[strspn(digits, "0123456789")] && block < MAX_DEPTH ? FIRST_BLOCK + (int)block : -1;
}

bool stages_begin(output *out, int depth, failure *why) {
    const value_type type = out->settings->request.form.type;
    const int64_t tokens = (int64_t)out->what->rows;
    safetensors_layout layout = safetensors_start();
    for (int number = 0; number < MAX_STAGES; number = stage_after(number, depth)) {
        const int64_t rows = number < AFTER_BLOCKS ? tokens * CELL_PATCHES : tokens;
        const int columns = number == STAGE_PATCHES ? PATCH_VALUES : number < AFTER_BLOCKS ? WIDTH : OUT_WIDTH;
        safetensors_add(&layout, stage_name_of(number).text, safetensors_type_name(type),
                        &(tensor_shape){2, {rows, columns}}, values_bytes(type, rows * columns));
    }
    cJSON *record = json_of_record(out->what, out->settings);
    cJSON_ReplaceItemInObjectCaseSensitive(record, "stage", cJSON_CreateString("all"));
    size_t size;
    char *header = safetensors_header(&size, &layout, record, out->what);
    const bool written = output_bytes(out, header, size, why);
    free(header);
    return written;
}

bool holds_stages(span file) {
    container parsed = {0};
    int stages = 0;
    if (is_safetensors(file) && container_parse(&parsed, file.data, file.size, &(failure){0}))
        for (size_t i = 0; i < parsed.count; i++) stages += stage_number_named(parsed.tensors[i].name) >= 0;
    container_free(&parsed);
    return stages > 1;
}

static bool take_stage(stored_array out[MAX_STAGES], const container *file, const stored_tensor *stored, failure *why) {
    if (strcmp(stored->name, "image_grid_thw") == 0) return true;
    const int number = stage_number_named(stored->name);
    if (number < 0) return fail(why, "its tensor %s is no stage; " STAGE_NAMES, stored->name);
    if (out[number].record) return fail(why, "it has two tensors for %s", stage_name_of(number).text);
    if (!stored->readable)
        return fail(why, "its tensor %s is %s, not F32, F16 or BF16", stored->name, stored->type_name);
    safetensors_take(&out[number], file, stored);
    return array_complete(&out[number], why);
}

bool stages_read(stored_array out[MAX_STAGES], span file, failure *why) {
    container parsed;
    bool read = container_parse(&parsed, file.data, file.size, why);
    for (size_t i = 0; read && i < parsed.count; i++) read = take_stage(out, &parsed, &parsed.tensors[i], why);
    container_free(&parsed);
    return read;
}
