// safetensors: the length of a JSON header, the header, `image_embeds`, and `image_grid_thw`.
#include "encoder/formats/format.h"

#include "base/allocate.h"

#include <string.h>
#include <sys/param.h>

// A header is padded to a multiple of this. A matrix's, which names no path, always fits in one.
enum { HEADER_UNIT = 1024 };

static size_t grid_count(const description *what) { return what->path ? 1 : what->rows; }

// Returns the offset at which the tensor ends.
static size_t add_tensor(cJSON *header, const char *name, const char *type, const size_t *shape, int dimensions,
                         size_t offset, size_t bytes) {
    cJSON *entry = cJSON_AddObjectToObject(header, name);
    cJSON_AddStringToObject(entry, "dtype", type);
    cJSON *sizes = cJSON_AddArrayToObject(entry, "shape");
    for (int i = 0; i < dimensions; i++) cJSON_AddItemToArray(sizes, cJSON_CreateNumber((double)shape[i]));
    const double range[] = {(double)offset, (double)(offset + bytes)};
    cJSON_AddItemToObject(entry, "data_offsets", cJSON_CreateDoubleArray(range, 2));
    return offset + bytes;
}

static cJSON *make_header(const description *what, const settings *how) {
    static const char *const types[] = {[TYPE_F32] = "F32", [TYPE_F16] = "F16", [TYPE_BF16] = "BF16"};
    cJSON *header = cJSON_CreateObject();
    char *record = json_line(json_of_record(what, how));
    *strchrnul(record, '\n') = '\0';
    cJSON_AddStringToObject(cJSON_AddObjectToObject(header, "__metadata__"), "glmvis", record);
    free(record);
    size_t shape[3];
    const int dimensions = stored_shape(shape, what, how);
    const size_t end = add_tensor(header, "image_embeds", types[how->form.type], shape, dimensions, 0,
                                  what->rows * stored_row_bytes(how, what->columns));
    add_tensor(header, "image_grid_thw", "I64", (size_t[]){grid_count(what), 3}, 2, end,
               grid_count(what) * sizeof(int64_t[3]));
    return header;
}

static bool begin(output *out, failure *why) {
    char *text = json_line(make_header(out->what, out->how));
    const size_t length = strlen(text) - 1, size = roundup(sizeof(uint64_t) + length, HEADER_UNIT);
    const uint64_t stated = size - sizeof stated;
    char *header = memset(allocate(size), ' ', size);
    memcpy(mempcpy(header, &stated, sizeof stated), text, length);
    const bool written = output_bytes(out, header, size, why);
    free(header), free(text);
    return written;
}

static bool end(output *out, const char *error, failure *why) {
    return error || output_grid(out, out->what->grid, why);
}

const format safetensors_format = {
    .name = "safetensors",
    .extensions = {".safetensors"},
    .has_record = true,
    .has_grids = true,
    .matrix_header_bytes = HEADER_UNIT,
    .begin = begin,
    .rows = output_binary_rows,
    .end = end,
};
