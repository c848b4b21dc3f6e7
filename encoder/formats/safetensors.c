// An embedding in safetensors: `image_embeds`, `image_grid_thw`, and the record in the metadata.
#include "base/allocate.h"
#include "encoder/formats/array.h"
#include "encoder/formats/format.h"

// A header is padded to a multiple of this. A matrix's, which names no path, always fits in one.
enum { HEADER_UNIT = 1024 };

char *safetensors_header(size_t *size, safetensors_layout *layout, cJSON *record, const description *what) {
    char *line = json_line(record);
    *strchrnul(line, '\n') = '\0';
    cJSON_AddStringToObject(layout->metadata, "glmvis", line);
    free(line);
    safetensors_add(layout, "image_grid_thw", "I64", &(tensor_shape){2, {(int64_t)what->images, 3}},
                    what->images * sizeof(int64_t[3]));
    return safetensors_finish(size, layout, HEADER_UNIT);
}

static char *header(size_t *size, const description *what, const encode_settings *settings) {
    safetensors_layout layout = safetensors_start();
    size_t sides[3];
    tensor_shape shape = {.rank = stored_shape(sides, what, settings)};
    for (int i = 0; i < shape.rank; i++) shape.sides[i] = (int64_t)sides[i];
    safetensors_add(&layout, "image_embeds", safetensors_type_name(settings->request.form.type), &shape,
                    what->rows * stored_row_bytes(settings, what->columns));
    return safetensors_header(size, &layout, json_of_record(what, settings), what);
}

static bool end(output *out, const char *error, failure *why) {
    const description *what = out->what;
    for (size_t i = 0; !error && i < (what->pages ? what->images : 1); i++) {
        const int *grid = what->pages ? what->pages[i].grid_thw : what->grid;
        if (!output_bytes(out, (int64_t[]){grid[0], grid[1], grid[2]}, sizeof(int64_t[3]), why)) return false;
    }
    return true;
}

static size_t first_side(const cJSON *header, const char *name) {
    const cJSON *shape = cJSON_GetObjectItemCaseSensitive(cJSON_GetObjectItemCaseSensitive(header, name), "shape");
    const double side = cJSON_GetNumberValue(cJSON_GetArrayItem(shape, 0));
    return side >= 0 && side <= 0x1p53 ? (size_t)side : 0;
}

static void read_matrix_size(description *whole, const char *text) {
    cJSON *parsed = cJSON_Parse(text + sizeof(uint64_t));
    whole->rows = first_side(parsed, "image_embeds");
    whole->images = first_side(parsed, "image_grid_thw");
    cJSON_Delete(parsed);
}

const format safetensors_format = {
    .name = "safetensors",
    .extensions = {".safetensors"},
    .signature = "{\"__metadata__\":{\"glmvis\":",
    .signature_at = sizeof(uint64_t),
    .has_record = true,
    .has_grids = true,
    .matrix_header_bytes = HEADER_UNIT,
    .read_matrix_size = read_matrix_size,
    .header = header,
    .rows = output_binary_rows,
    .end = end,
};

bool is_safetensors(span file) { return SPAN_HAS(file, 4, "\0\0\0\0{\""); }

void safetensors_take(stored_array *out, const container *file, const stored_tensor *stored) {
    out->values = file->data + stored->offset;
    out->type = stored->type;
    out->shape = stored->shape;
    cJSON_Delete(out->record);
    out->record = cJSON_Parse(cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(file->metadata, "glmvis")));
    if (cJSON_IsObject(out->record)) return;
    cJSON_Delete(out->record);
    out->record = allocated(cJSON_CreateObject());
}

static bool take_embeds(stored_array *out, const container *file, failure *why) {
    const stored_tensor *chosen = NULL;
    size_t candidates = 0;
    for (const stored_tensor *stored = file->tensors; stored != file->tensors + file->count; stored++) {
        if (!stored->readable) continue;
        chosen = stored;
        candidates++;
        if (strcmp(stored->name, "image_embeds") == 0) {
            candidates = 1;
            break;
        }
    }
    if (candidates != 1) return fail(why, "it needs one F32, F16 or BF16 tensor, or one that is named image_embeds");
    safetensors_take(out, file, chosen);
    return true;
}

bool safetensors_read(stored_array *out, span file, failure *why) {
    container parsed;
    const bool read = container_parse(&parsed, file.data, file.size, why)
                          ? take_embeds(out, &parsed, why)
                          : fail(why, "%.*s; write it again", (int)strcspn(why->text, ";"), why->text);
    container_free(&parsed);
    return read;
}
